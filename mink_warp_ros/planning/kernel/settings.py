"""The tuning of the planning kernel. It is compiled in, and no guarantee depends on it."""


class PlannerSettings:
    """Constants of the search and the shortcutting. *Sizes* are multiples of `Space.size`."""

    # Goals
    GOAL_SEPARATION = 0.15  # rad; a candidate that is closer to a chosen goal is dropped
    GOAL_TIE = 0.05  # s; the first search takes only goals whose cost is this near to the least
    GOAL_TURNS = 8  # searches that share the iterations, if goals without margins must take turns

    # RRT-Connect
    STEP = 0.85  # rad; the longest edge of a tree
    LEVEL_STEP = 2.0  # the same with `keep_level`, over √limit: an edge sags by its length squared
    FIRST_SPREAD = 0.25  # of the joints' ranges: how far the first samples stray from the line
    SPREAD_ITERATIONS = 1000  # iterations in which that grows by the whole ranges
    DOMAIN = 1.0  # of `Space.width`: the radius in which a blocked node still accepts samples
    LEAST_DOMAIN = 0.25  # of that first radius
    DOMAIN_ADAPTATION = 1e-4  # the fraction by which a success grows it, and a failure shrinks it

    # Steps that slide the tool
    SLIDE_SHARE = 0.5  # of all exploring steps
    SLIDE_LENGTH = 0.28  # sizes
    SLIDE_INWARD = 0.7  # the bias towards the base, added to a direction with entries in ±1
    SLIDE_DAMPING = 0.005  # sizes², of the position's rows
    SLIDE_TURN_DAMPING = 0.1  # rad², of the orientation's rows

    # Sampling an edge
    SPACING = 0.058  # sizes between samples
    EXACT_PADDING = 0.25
    EXACT_TRAVEL = 0.002
    PROOF_FORGOES = 1.0
    PADDING = 0.012  # sizes that samples keep beyond the margin, so that certifying is quick
    PADDING_FADE = 0.15  # sizes over which the padding fades, near an end that lacks it
    FIRST_INTERVAL = 0.04
    SAMPLED_ATTEMPTS = 2  # failed proofs after which every edge and every change is certified

    # Iterations after which a slow search relaxes: see `RrtConnect._widen`
    HALVE_PADDING_AT = 600  # and again whenever the iterations have doubled
    WIDEN_AT = 150  # likewise, for the reach of a tight pair that holds the search back
    EASE_UNBOUNDED_AT = 600  # a tight pair that has its margin nowhere may then come nearer
    EASE_AT = 1200  # so may any tight pair that holds the search back
    WIDEN_ALL_AT = 2400

    # Improving a result. The first of a pair is for a motion, in s, the second for a path, in rad.
    CHANGES = 20.0, 70.0  # random changes that are tried on a result
    CHANGE_GAIN = 0.02, 0.1  # the least that a change must save
    SEARCH_GAIN = 0.3, 1.7  # the least that a further search must be able to save
    SEARCHES = 1.0, 8.0  # the most for one launch; the best result counts
    FURTHER_ITERATIONS = 1000  # of a search for a better result
