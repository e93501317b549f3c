"""The plot, drawn in matplotlib's own environment."""

COLOURS = {"ours, 2 threads": "#56b4e9", "ours, 1 thread": "#0072b2", "mink-warp": "#d55e00"}


def throughput(panels: dict[str, dict[str, dict[int, float]]], path: str) -> None:
    """A panel for each workload, and in it a curve of {worlds: steps a second} for each solver."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "throughput"})
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    axes = figure.subplots(1, len(panels), sharey=True)
    for panel, (title, curves) in zip(axes, panels.items()):
        for name, curve in curves.items():
            panel.loglog(list(curve), list(curve.values()), "o-", color=COLOURS[name], label=name)
        sizes = sorted(set().union(*curves.values()))
        panel.set_xticks(sizes, [f"{size:,}" for size in sizes])
        panel.yaxis.set_major_formatter(EngFormatter())
        panel.set(title=title, xlabel="worlds")
        panel.minorticks_off()
        panel.grid(alpha=0.3)
    axes[0].set_ylabel("world-steps a second")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(path, metadata={"Date": None})
