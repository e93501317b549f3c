# An obstacle of the scene, as one robot sees it.

string name         # as in the parameter `obstacles`, or ns/id of a marker
string shape        # box, sphere, capsule, cylinder, plane, mesh or points
float64[] size      # full lengths [x, y, z], [radius] or [radius, length]; none for a plane or a mesh
geometry_msgs/PoseStamped pose  # in the world frame or, if it is attached, in `link`

string link         # that it is attached to; empty if it is not
string[] touching   # more links that may touch it while it is attached

float32[] points    # on request: x, y and z of each vertex or point, relative to `pose`
uint32[] triangles  # on request: three indices of vertices for each
