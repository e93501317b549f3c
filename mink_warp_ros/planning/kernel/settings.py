"""The tuning of the planning kernel. It is compiled in, and no guarantee depends on it."""


class PlannerSettings:
    """Constants of the search and the shortcutting. *Sizes* are multiples of `Space.size`."""

    # Goals
    GOAL_SEPARATION = 0.15  # rad; a candidate that is closer to a chosen goal is dropped
    GOAL_TIE = 0.05  # s; the first search takes only goals whose cost is this near to the least
    GOAL_TURNS = 8  # searches that share the iterations, if goals without margins must take turns

    # RRT-Connect
    STEP = 1.0  # rad; the longest edge of a tree
    LEVEL_STEP = 2.0  # the same with `keep_level`, over √limit: an edge sags by its length squared
    LEVER_WEIGHT = 0.7  # 0 weighs all joints alike in a distance, and 1 by their lever arms
    FIRST_SPREAD = 0.35  # of the joints' ranges: how far the first samples stray from the line
    SPREAD_ITERATIONS = 250  # iterations in which that grows by the whole ranges
    TRY_COSTS = 0.15  # rad² that each try from a node adds to its squared distance
    SHORTER_AFTER = 8.0  # tries from a node, after which its steps have lost half of what they may
    SHORTER_BY = 0.95  # the largest fraction that they may lose

    # Steps that slide the tool
    SLIDE_SHARE = 0.45  # of all exploring steps
    SLIDE_LENGTH = 0.28  # sizes
    SLIDE_INWARD = 0.7  # the bias towards the base, added to a direction with entries in ±1
    SLIDE_DAMPING = 0.001  # sizes², of the position's rows
    SLIDE_TURN_DAMPING = 0.1  # rad², of the orientation's rows

    # Sampling an edge
    SPACING = 0.048  # sizes between samples
    PADDING = 0.012  # sizes that samples keep beyond the margin, so that certifying is quick
    EXACT_PADDING = 0.2  # the fraction of it that is certain. The links' spheres may use the rest
    PADDING_FADE = 0.15  # sizes over which the padding fades, near an end that lacks it
    LENIENCE = 1e-4  # sizes by which spheres are trusted less once the padding is halved; it grows
    EXACT_SLOWNESS = 31.0  # times that, after five halvings: from there the spheres refuse nothing
    SAMPLED_ATTEMPTS = 2  # failed proofs after which every edge and every change is certified

    # Proving a curve
    FIRST_INTERVAL = 0.045  # sizes of travel in an interval, before any split
    EXACT_TRAVEL = (
        0.002  # sizes; a longer interval that spheres cannot prove is split, not measured
    )

    # Iterations after which a slow search relaxes: see `RrtConnect._widen`
    HALVE_PADDING_AT = 1200  # and again whenever the iterations have doubled
    WIDEN_AT = 150  # likewise, for the reach of a tight pair that holds the search back
    EASE_UNBOUNDED_AT = 600  # a tight pair that has its margin nowhere may then come nearer
    EASE_AT = 1200  # so may any tight pair that holds the search back
    WIDEN_ALL_AT = 2400

    # Improving a result, at efforts 0 and 1
    CHANGES = 35.0, 90.0  # random changes that are tried on a result
    SEARCHES = 1.0, 6.0  # the most for one launch; the best result counts

    # Improving a result. The first of a pair is for a motion, in s, the second for a path, in rad.
    CHANGE_GAIN = 0.014, 0.1  # the least that a change must save
    SEARCH_GAIN = 0.3, 1.7  # the least that a further search must be able to save
    FURTHER_ITERATIONS = 500  # of a search for a better result
    FRUITLESS = 2  # searches that one counts as, if it finds no way in those iterations
    USUAL_CORNERS = 4.0  # a path with more gets more changes in proportion
    MOST_SKIPPED = 6  # corners that one straight edge may replace, before the random changes
