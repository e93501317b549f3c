# One segment of a Sequence. Set `type`, and the fields that it takes; any other is refused.
# A number that is left at 0 has its default.

string TO_POSE=to_pose      # a planned way to whichever of `poses` suits the whole sequence best
string TO_JOINTS=to_joints  # a planned way to `positions` of `joints`, or to `state`
string LINE=line            # straight to the pose in `poses`, or by `shift` or `along_tool`
string ARC=arc              # a circular arc through `via` to the pose in `poses`
string GRIP=grip            # stops, and sends a gripper's `joints` to `positions`
string ATTACH=attach        # stops, and fixes `part` to `link`
string DETACH=detach        # stops, and leaves `part` where it is
string WAIT=wait            # stops for `seconds`
string type

# Where the tool goes
string frame_id                   # that poses, via and shift are given in; by default the world frame
string[] frames                   # the tools that move; by default the node's first
geometry_msgs/Pose[] poses        # a pose for each of `frames`; to_pose takes up to 1,024 such rows
geometry_msgs/Pose[] via          # a position on the arc, for each of `frames`
bool via_orientation              # the tool also passes through the orientation of `via`
geometry_msgs/Vector3 shift       # metres along the axes of frame_id
geometry_msgs/Vector3 along_tool  # metres along the tool's own axes
string position_axes              # those that count, such as "xy", or "none"; by default the node's
string orientation_axes           # likewise: "xy" leaves the spin about z free

string[] joints
float64[] positions
string state                      # the name of a state in the SRDF, or of a keyframe

# How it gets there
float64 blend               # metres from the end within which it may round the corner; 0 stops there
float64 speed               # m/s of the tool on a line or an arc, by default 0.1; on a planned way, its highest
float64 speed_scale         # in place of the goal's
float64 acceleration_scale  # likewise
float64 keep_level          # radians by which the tool may tilt; by default the goal's
float64 margin              # metres, in place of collision_margin

# Parts and steps
string part        # an obstacle's name. With poses, it is held, and they are its poses and not the tool's
string link        # that carries it
string[] touching  # links that may touch it, from the line before attach to the line after detach
float64 seconds    # of a wait; or the least that a grip lasts
