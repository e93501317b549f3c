# A pair that allow_contact has named. Each end is a link or an obstacle.

string a
string b
bool allow      # they may touch
float64 margin  # otherwise, the metres that they are kept apart
