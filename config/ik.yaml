# Parameters of ik_node, at their defaults. docs/ros.md describes each.
#   ros2 launch mink_warp_ros ik.launch.py params_file:=my_ik.yaml
# Those marked "live" can change while it runs:
#   ros2 param set /ik speed_scale 0.5
# A list in a ROS parameter file holds one type: write [0.0, 0.0, 0.1], not [0, 0, 0.1].
/**:  # any node name or namespace: ROS reads only the sections whose key matches
  ros__parameters:
    # --- The robot. With no model at all, the built-in arm.
    model: ""                     # a URDF, xacro or MJCF file
    robot_description: ""         # or the model as text
    robot_description_topic: ""   # or a latched topic to wait on, such as robot_description
    # package_dirs: [/home/me/ws/src]
    # xacro_args: ["ur_type:=ur5e", "name:=ur"]
    floating_base: false          # true lets the base move, on a free joint
    joint_limits: ""              # MoveIt's joint_limits.yaml
    # frames: [tool0]             # the links or sites that take targets; unset: the only tip
    # joints: [j1, j2, j3]        # unset: the joints between the base and the frames
    # groups: [left_arm, right_arm]   # in place of those two: parts that move on their own
    # group:
    #   left_arm: {frames: [left_tool], max_velocity: 0.5}   # unset: the SRDF's group, and as below
    # frame:
    #   tool0:
    #     offset: [0.0, 0.0, 0.15]            # live; x, y, z, and optionally roll, pitch, yaw
    #     position_cost: 1.0                  # live
    #     orientation_cost: [0.4, 0.4, 0.0]   # live; free to spin about the tool's z

    # --- Where it stands, and how many there are.
    world_frame: world
    # base_pose: [0.0, 0.0, 0.8]  # unset: from TF, if that has it
    # robots: [left, right]       # a namespace each; unset: one robot, in the node's namespace
    # base_poses:
    #   left: [0.0, 0.5, 0.0, 0.0, 0.0, 0.0]

    # --- The loop.
    rate: 100.0
    step_duration: 0.02           # longer is softer, and responds later
    delivery_window: 0.015        # must cover the delivery and one cycle of the controller
    trajectory_stamp: auto        # clock or zero; auto is clock unless the clocks disagree
    use_controller_state: true    # follow the controller's activation, slider and progress
    output: trajectory            # or position, for forward_position_controller, or joint_state
    move_output: auto             # action or stream; auto is action wherever the controller has one
    controller_manager: ""        # a node to ask for the active controllers
    # controllers: [arm_controller, gripper_controller]   # unset: one, on joint_trajectory
    # controller:
    #   gripper_controller: {type: gripper, joints: [finger_joint]}
    status_rate: 20.0
    device: auto                  # cpu, cuda or cuda:N
    pose_services: true           # ~/solve and ~/batch_targets
    moves: true                   # the move action and move_pose
    planning_timeout: 1.0         # live
    use_tf: true
    interactive_markers: true

    # --- Speed (live). The limits of joint_limits, or else of the model, always hold.
    # Unset, these two are 1, and moves use the default scaling factors of joint_limits.
    # speed_scale: 1.0
    # acceleration_scale: 1.0
    gain: 1.0
    # These two cap every joint. Unset, they are the limits only of joints that state none.
    # max_velocity: 1.0
    # max_acceleration: 5.0
    # max_jerk: 500.0             # unset, only stated limits hold; changes only at rest
    max_base_linear_velocity: 0.25
    max_base_angular_velocity: 0.5

    # --- Tasks (live). A cost is one number, or one per axis; 0 frees that axis.
    position_cost: 1.0
    orientation_cost: 0.4
    position_first: true          # with fewer than six joints, give up orientation, not position
    posture_cost: 0.0             # about 0.003 keeps a redundant arm's elbow in place
    # posture: [0.0, -0.8, 0.0]   # a value per joint; unset: the first state
    com_cost: 0.0                 # must be above 0 at the start to be used at all
    position_tolerance: 0.001     # what counts as reached
    orientation_tolerance: 0.01

    # --- Streamed targets (live). config/teleop.yaml turns these on.
    feed_forward: false           # use the target's velocity, and so trail it less
    target_noise: 0.0             # metres of noise to filter out
    max_target_speed: 0.0         # m/s; a pose that jumps faster is ignored. 0: none is

    # --- Faults (live).
    pose_timeout: 0.0             # 0: a pose lasts for ever
    twist_timeout: 0.2
    joint_state_timeout: 0.5
    max_tracking_error: 0.1

    # --- Collisions.
    # avoid_collisions: true      # false checks nothing. If set to true, missing meshes are an error
    # avoid_each_other: true      # robots whose bases differ share one cell
    srdf: ""
    collision_margin: 0.02        # live
    show_collision_shapes: false  # live
    # obstacles: [table]          # any obstacle turns avoid_collisions on
    # obstacle:
    #   table:
    #     shape: box              # sphere, capsule, cylinder, box, plane or mesh
    #     size: [1.0, 1.0, 0.05]  # [radius], [radius, length] or full lengths [x, y, z]
    #     pose: [0.8, 0.0, 0.1]
    #     mesh: package://my_cell/table.stl   # for a mesh; `size` is then its scale, if given
    #     link: tool0             # fixes it to that link, as a tool
    #     touching: [wrist_3]     # more links that may touch it there
    # cameras: [wrist]            # ~/cameras/wrist/depth with camera_info, or .../points
    # camera:
    #   wrist: {frame: tool0, pose: [0.0, 0.05, 0.0]}   # unset: where its messages say
    map:
      resolution: 0.01            # of what the cameras remember
    points:                       # for the cameras and ~/points (live)
      radius: 0.01
      # timeout: 0.5              # unset: found from the stream; 0: a message lasts for ever

    # --- Backends. See docs/solvers.md.
    solver: constrained           # live; or dls, lm, lbfgs
    switchable_solvers: true      # false compiles only `solver`, which is then fixed
    dls:
      damping: 1.0e-12
    lm:
      iterations: 12
      lambda0: 1.0e-5
      lambda_min: 1.0e-9
      lambda_max: 1.0e+9
      eps: 1.0e-20
    lbfgs:
      iterations: 30
      history: 6
      line_search: [1.0, 0.5, 0.25, 0.1, 0.05]
      eps: 1.0e-16
      curvature_eps: 1.0e-8
    constrained:
      admm_iters: 30
      rho_scale: 1.0
      rho_min: 1.0e-6
      rho_max: 1.0e+6
      alpha: 1.6
      damping: 1.0e-12
      sigma: 1.0e-6
      use_inequalities: false
