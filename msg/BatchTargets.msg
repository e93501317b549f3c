# Many independent pose problems. Each message gets one BatchSolutions with the same id.

uint8 XYZW=1   # x y z qx qy qz qw, the order of geometry_msgs/Pose
uint8 WXYZ=2   # x y z qw qx qy qz

uint64 id
string robot       # a name in the node's `robots`; empty for the first
string frame_id    # the frame of the poses; empty for the world frame

uint8 quaternion_layout  # XYZW or WXYZ. Left at 0 it is refused, never guessed.

# Row-major (rows, frames, 7), for the node's `frames` in their order. At most 1,000,000 rows.
float32[] poses

# Where to start, and what to stay near: one row of the node's joints, or one per problem.
# Empty for the robot's present joints.
float32[] seeds
