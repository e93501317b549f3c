"""The controller's tuning constants, by the stage that uses them. Users' settings are not here.

The *error* of a pose is its distance in arm lengths or its angle in radians, whichever is larger.
"""


class Supervising:
    """Lag, and the return from a fault."""

    SETTLE_TIME = 0.3  # s that a lagging arm gets to catch up with a command at rest
    ALLOWED_LAG = 0.3  # s: the time constant of the slowest arm that counts as following
    LONGEST_GAP = 2.5  # steps without a position command, after which the arm is taken to stand
    AFTER_REST = 0.08  # s of messages after the command stops, so that the last is at rest all over
    SILENT_CONTROLLER = 0.1  # s without a report, after which a controller counts as inactive
    FREEZING = 0.05  # s at factor 0, after which a report includes the last message's step
    LEAST_FACTOR = 1e-3  # A speed scaling factor below this counts as 0.


class Probing:
    """Until an arm is seen to follow, a controller that came alive would jump to the command."""

    RESPONSE = 3e-4  # rad or m that count as following: a few counts of a coarse encoder
    LEAD = 0.25  # of max_tracking_error that a try may lead by: past any dead band
    FIRST_TIME = 0.12  # s that the first may take in any case: an arm that lags 50 ms answers
    LATER_STEP = 0.1  # s: a later try's step is so long that a message or two get there


class Trusting:
    """When joint states are believed. The distances grow with a large `max_tracking_error`."""

    USUAL_TRACKING_ERROR = 0.1  # rad or m
    STILL = 0.005  # rad or m that an arm at rest may seem to move: above a sensor's noise
    REST_TIME = 0.2  # s within that: two periods of a slow publisher
    WIDTHS = (1.0, 4.0)  # Both are multiplied by either, so a coarse sensor only takes longer.
    SAME_PLACE = 0.002  # rad or m from the last command, within which the arm has not been moved
    CONTRADICTION = 0.03  # rad or m from the last command: above the sag of a soft arm
    LONGEST_DELAY = 1.2  # s that contradicting states get to catch up, whatever their stamps say
    MOST_DELAY = 10.0  # s: older stamps than this are another clock's, since no queue is so long
    STALL = 0.1  # s by which a tick is late when the node itself was held up
    FRESH = 0.2  # s by which a state may be late, or for which it may be repeated
    CLOCK_TOLERANCE = 0.03  # s between clocks that agree; a message covers that much of the past
    AGE_WINDOW = 1.0  # s over which the quickest message is looked for: longer than a hiccup
    LEAP = 0.05  # rad or m between two samples that no joint moves, ...
    LEAP_SPEED = 5.0  # ... beyond these rad/s or m/s
    DISPUTE_TIME = 1.5  # s within which a second publisher, even at 1 Hz, shows again


class Leading:
    """The nearby pose that the solver is given in place of a far target."""

    DISTANCE = 0.25  # arm lengths, within which the solver's linear model holds
    ANGLE = 0.8  # rad, likewise
    CURVATURE = 0.06  # damping per unit of error; arms do not shake at two thirds of this either
    LEAST_DAMPING = 1e-6  # of the largest squared cost: what float32 can still resolve
    JOINTS = 2.0  # rad or m of the way to a joint target: room to brake from full speed
    JOINT_STIFFNESS = 1e4  # of the largest squared cost, so that the frames hardly resist


class Jogging:
    """How far a jog's target may get from the tip."""

    MOST_AHEAD = 0.3  # error; more would be motion that is stored up behind an obstacle
    AHEAD_TIME = 0.2  # s of the jog's speed, for the braking distance by which a free tip trails
    AHEAD_STEPS = 7.0  # steps more: twice what a free tip trails by, so that it is never slowed
    MOST_PER_TICK = 0.15  # of the allowed lead, so that one late tick cannot use it all up
    ASIDE = 0.005  # error off the line, at which the target waits for the tip
    ASIDE_PER_LEAD = 0.04  # and more per unit of lead, since a fast tip cuts corners
    LINE_LOST = 0.03  # error off the line, beyond which the tip was moved by other means
    SAME_HEADING = 0.7  # cosine between two twists that count as one jog
    AWAY = 0.3  # cosine to the waiting target, below which a new twist leads away from it


class Settling:
    """When an arm with a target comes to rest, and what moves it again."""

    ARRIVED = 1e-5  # rad or m from the goal: about the solver's float32 noise
    DISTURBED = 3e-4  # rad or m that restart a settled arm: above a joint sensor's noise
    PATIENCE = 0.6  # s of slow progress, after which the arm rests short of its target
    LARGEST_ERROR = 0.25  # A larger error counts as this in the ratios below.
    SLOW = 0.05  # rad or m of step per unit of error, below which progress is slow
    STAGNANT = 0.02  # of the error per second, below which it has stopped changing
    CLOSE = 0.5  # of the tolerance; at a singularity the rest would take long to close
    NEW_TARGET = 0.004  # of the error: a target that moved less is the same one, with noise
    FAR_TARGET = 0.2  # of the error: a target that moved more resets the damping
    NUDGE = 0.002  # rad or m per unit of error: tips an arm off a saddle, not out of a minimum


class Escaping:
    """The search for a way out of a singularity. Steps and detours are in rad or m."""

    STALL = 0.2  # of step per unit of error; a free arm's step is about as large as its error
    CRAWL = 2.0  # errors per second by which the tip moves; a free one is seven times as fast
    CRAWL_STEP = 0.06  # With a longer step than this, it is the speed limits that slow the tip.
    HEADWAY = 0.25  # of the cost at the last search, below which a stall is a new one
    STALL_TIME = 0.04  # s before a search begins
    LEAST_ERROR = 1e-4  # below which a jog has not stalled, and a target has not moved
    TRIES = 3  # detours for one target
    ATTEMPTS = 9  # descents in a round, one on each tick
    ASIDE = 0.3  # the most by which a joint is off at the start of a descent
    ITERATIONS = 24  # of a descent
    FIRST_DAMPING = 0.01  # of the largest squared cost
    EASING, STIFFENING = 0.25, 6.0  # the factors on it after a step that gains, and one that fails
    FURTHEST = 2.0  # that a joint may go: above a wrist's quarter turn, below the half of a flip
    CHARGE = 0.03  # of the cost at the stall, for each squared radian of a detour
    WORTHWHILE = 0.9  # of that cost, which a detour must get below, its charge included
    CLEARLY_BETTER = 0.98  # of the best so far; between equals, rounding must not choose
    LEAST_DETOUR = 4.0  # steps; the solver covers a shorter way by itself
    PULL = 0.4  # how far the damping's centre is drawn along the detour
    LEAST_STEP = 0.01  # along the detour, below which it is over
    NEAR_LIMIT = 0.1  # A stall may begin this far before the limit that makes it a dead end.
    INWARDS = 1.0  # from its limit at which a joint starts, in the search out of a dead end
    WORTH_FORCING = 0.4  # of the cost, which a detour out of one must get below
    OFF_DISTANCE, OFF_ANGLE = 0.03, 0.1  # arm lengths and rad by which it may take a tip aside
    SHORT_WAY = 0.075  # arm lengths, beyond which those two grow in proportion to the way
    SAMPLES = 7  # points along the detour at which they are checked
    FIRMNESS = 0.25  # of the largest squared cost: the damping while it is followed
    OUTDATED = 0.05  # m or quaternion units by which a target may move during a detour


class Yielding:
    """The cap on an orientation's pull, where position comes first. Pulls are per arm length."""

    SHARE = 0.015  # of the position's pull: less than any lever but one close to a singularity
    LEAST_PULL = 0.025  # tolerances: on a lever of a quarter of the arm, it costs a tenth of one
    TOLERANCES = (1e-4, 1e-3)  # m: the range in which that follows `position_tolerance`


class Damping:
    """Extra damping for an arm that chatters between the edges of an obstacle."""

    GROWTH = 25.0  # 1/s while the guard refuses every step: it reaches MOST in about 0.3 s
    DECAY = 2.0  # 1/s otherwise: slow, or the chatter would return
    ON_REVERSAL = 3.0  # the factor each time that the goal flips to behind the arm
    MOST = 1e3  # the factor at which steps are so short that the arm counts as slow
    CREEPING = 0.02  # of the velocity limit, below which a refused arm counts as held back


class Governing:
    """The approach to a goal in joint space."""

    # With g the goal and H the step, the approach obeys q̈ = (g − q)/(τH) − q̇(1/H + 1/2τ), which
    # is critically damped at τ = 2.91 H.
    RESPONSE = 3.0  # τ, in steps
    BRAKING_SHARE = 0.7  # of the acceleration limit; the rest absorbs a goal that comes closer
    STEP_SCALES = (1.0, 0.5, 0.2, 0.0)  # tried in turn, until a profile is inside the ranges
    GOAL_MARGIN = 1e-4  # rad or m that goals keep inside the ranges, to leave room for braking


class Guarding:
    """Profiles among obstacles."""

    STEP_SCALE = 0.4  # tried when the full step is not free, before braking
    IN_THE_WAY = 1.25  # margins; the solver rests at one margin, give or take its linearisation
    SAMPLES = 48  # of one piece: enough to brake from 2 rad/s along an obstacle, 10 mm from it
    SAMPLES_OF_CURVE = 1024  # of all pieces of one robot's command


class Smoothing:
    """The moving average that keeps the jerk limits."""

    LONGEST = 0.1  # s: with more, the robot would answer late. It accelerates less instead.
    CORNER = (
        0.25  # margins by which it could cut a corner at worst, so that the guard seldom objects
    )
    SHORTEST_CYCLE = 1e-3  # s, of a trajectory controller


class Feeding:
    """The velocity of a streamed target."""

    LONGEST_PERIOD = 0.12  # s between samples that count as a stream
    PERIOD_SHARE = 0.2  # of a new interval in the mean period
    DELAY, JITTER = 1.0, 0.003  # periods, and s more, after which a sample is overdue
    SMOOTHING = 0.015  # s: the time constant that evens out the jitter of the arrival times
    MOST_RATIO = 8.0  # of a joint's speed to the target's; more comes from a singularity
    FAR, FADING = 0.25, 0.1  # error at which none is fed forward, and over which it fades


class Filtering:
    """The noise and the jumps of a hand tracker."""

    LEVER = 0.1  # m from the tool, at which a turn is measured as a distance
    STILL_TIME = 0.5  # s: the filter's time constant for a hand that is still
    OPENS_AT = 1.5  # times the noise: the error at which that has halved
    ERROR_TIME = 0.02  # s over which the error is averaged, so that noise alone opens it less
    LEAST_INTERVAL = 1e-3  # s that a sample counts for
    BURST = 0.02  # s that a hand may have moved for, however soon the next sample arrives
    BACK = 0.02  # m from the last good pose, within which a stream has come back, ...
    SPEEDING_UP = 2.0  # ... and after a leap, this many times the way that the hand was going
    LONGEST_JUMP = 0.5  # s after which a tracker is believed in its new place
    SILENCE = 0.15  # s after which a stream has ended


class Pacing:
    """The command along a planned motion."""

    PLANNED_SHARE = 0.95  # of the acceleration limits; the rest lets it slow down anywhere
    DEVIATION = 2e-4  # rad or m from the plan, which sets the time between knots ...
    INTERVALS = (0.002, 0.04)  # ... within these seconds
    FORESIGHT = 6  # knots ahead at which it already slows for a lowered velocity limit
    MOST_POINTS = 256  # of a stop. A robot is not let go so fast that it would need more.


class Moving:
    """The course of a move."""

    LEAD = 0.04  # s ahead at which a new plan takes over: time for the planner, and a tick
    LOOK_AHEAD = 2.0  # s of a plan, beyond the braking tail, that are checked for new obstacles
    # After a change to the scene, a route counts as clear if it keeps this share of its planned
    # clearance. Noise in a cloud then causes no replanning. With less, the guard would refuse it.
    ROOM = 0.9
    EASING, RECOVERY = 0.6, 1.2  # factors on the rate after a passage is refused, and adopted
    LEAST_RATE = 0.01  # of the planned one
    OTHERS_MOVED = 1e-3  # rad or m of a joint that is not commanded, which change the scene
    SAME_PLACE = 1e-9  # rad or m: rounding
    START_TOLERANCE = 0.01  # rad or m from a fixed path, within which the robot is led onto it
    ROUTES_KEPT = 64  # whose stretches are still known if one comes back as a goal's trajectory
    PATIENCE = 10.0  # s that a move waits for joint states, the controller, the scene or a proof
    TOLERANCES = (1e-4, 1e-3)  # m and rad of a plan's end, unless the node's are under twice that
    OLD_STATE = 0.05  # s: a fault with joint states this old may be a computer's hiccup, ...
    STALE_STATE_WAIT = (
        4.0  # ... and the robot gets these seconds to brake, rest and be trusted again
    )
    HICCUPS = 3  # in one move
    CORRECTIONS = 5  # further plans, if the end of one is no longer on the pose
    ARRIVAL_TIME = 3.0  # s that the robot gets to catch up with the end of its command


class Reporting:
    """What the status calls a limit or a singularity."""

    NEAR_LIMIT = 1e-3  # rad or m: well above the margin that goals keep
    SINGULAR = 0.04  # error removed per radian of joint motion, below which the tip is slow
