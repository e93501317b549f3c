# The answer to one BatchTargets.

uint64 id
string error       # why the whole request was refused (the arrays are then empty), or empty

string[] joint_names
float32[] positions          # row-major (rows, joints); the closest found where a row failed
uint8[] success              # per row: 1 if every frame is within tolerance, else 0
float32[] position_error     # per row, metres, the worst frame
float32[] orientation_error  # per row, radians, the worst frame

float64 solve_time           # seconds
