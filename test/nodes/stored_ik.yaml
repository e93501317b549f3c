# config/ik.yaml of release 0.1.0, as a user has stored it with an obstacle added.
/**:
  ros__parameters:
    model: ''
    robot_description: ''
    robot_description_topic: ''
    floating_base: false
    joint_limits: ''
    world_frame: world
    rate: 100.0
    step_duration: 0.02
    delivery_window: 0.015
    trajectory_stamp: auto
    use_controller_state: true
    output: trajectory
    status_rate: 20.0
    device: auto
    pose_services: true
    moves: true
    planning_timeout: 1.0
    use_tf: true
    interactive_markers: true
    speed_scale: 1.0
    gain: 1.0
    max_base_linear_velocity: 0.25
    max_base_angular_velocity: 0.5
    position_cost: 1.0
    orientation_cost: 0.4
    position_first: true
    posture_cost: 0.0
    com_cost: 0.0
    position_tolerance: 0.001
    orientation_tolerance: 0.01
    feed_forward: false
    target_noise: 0.0
    max_target_speed: 0.0
    pose_timeout: 0.0
    twist_timeout: 0.2
    joint_state_timeout: 0.5
    max_tracking_error: 0.1
    avoid_collisions: false
    srdf: ''
    collision_margin: 0.02
    show_collision_shapes: false
    points: {radius: 0.01, timeout: 0.0}
    solver: constrained
    switchable_solvers: true
    dls: {damping: 1.0e-12}
    lm: {iterations: 12, lambda0: 1.0e-05, lambda_min: 1.0e-09, lambda_max: 1000000000.0, eps: 1.0e-20}
    lbfgs:
      iterations: 30
      history: 6
      line_search: [1.0, 0.5, 0.25, 0.1, 0.05]
      eps: 1.0e-16
      curvature_eps: 1.0e-08
    constrained: {admm_iters: 30, rho_scale: 1.0, rho_min: 1.0e-06, rho_max: 1000000.0, alpha: 1.6,
      damping: 1.0e-12, sigma: 1.0e-06, use_inequalities: false}
    obstacles: [table]
    obstacle:
      table:
        shape: box
        size: [1.0, 1.0, 0.05]
        pose: [0.8, 0.0, 0.1]
