# What the node is doing for one robot.

uint8 WAITING=0            # for joint states, the controller, or a first target
uint8 TRACKING=1           # moving towards the target
uint8 REACHED=2            # within tolerance of the target
uint8 UNREACHABLE=3        # at rest at the closest pose found
uint8 AT_LIMIT=4           # a joint limit is in the way
uint8 NEAR_SINGULARITY=5   # a singular configuration is in the way
uint8 BLOCKED=6            # an obstacle, or the robot itself, is in the way
uint8 STALE=7              # the joint states or the target are too old or in doubt, or the robot lags
uint8 PAUSED=8             # stopped by the pause service, or by a speed scaling factor of 0
uint8 REJECTED=9           # an input was refused; the previous target stands. An obstacle stops the robot

std_msgs/Header header
uint8 code
string message             # one sentence, for people

string[] frames
float64[] position_error     # metres, one per frame
float64[] orientation_error  # radians, one per frame

float64 solve_time         # seconds that the last solve took, for the whole fleet
