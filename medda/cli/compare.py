from pathlib import Path
from typing import Annotated

from typer import Exit, Option, echo

from medda.cli import options


def command(
    recipe: options.Recipe,
    methods: Annotated[str, Option(help="Names with commas between. source_only is always run.")],
    out: Annotated[Path, Option(help="A new folder, or an earlier comparison's to go on with.")],
    seeds: Annotated[int, Option(help="How many seeds, counting up from the recipe's.")] = 1,
    data: options.Data = None,
    source: options.Source = None,
    target: options.Target = None,
    test: options.Test = None,
    column: options.Column = None,
    overrides: options.Overrides = None,
    all_pairs: Annotated[
        bool, Option("--all-pairs", help="Run every ordered pair of the recipe's domains.")
    ] = False,
    oracle: Annotated[
        bool, Option("--oracle", help="Also show the best checkup by target labels, as papers do.")
    ] = False,
    jobs: Annotated[int, Option(help="How many local processes share the work.")] = 1,
    slurm: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUE", help="Submit to Slurm, such as slurm_partition=gpu. Repeatable."
        ),
    ] = None,
) -> None:
    """Run several methods and seeds, and set them against source-only."""
    from medda.cli.summary import print_report
    from medda.recipe.loading import parse_overrides
    from medda.workflows.compare import compare

    comparison = compare(
        recipe,
        methods=methods,
        out=out,
        seeds=seeds,
        data=data,
        source=source,
        target=target,
        test=test,
        columns=column,
        overrides=overrides or (),
        all_pairs=all_pairs,
        oracle=oracle,
        jobs=jobs,
        slurm={key: _typed(value) for key, value in parse_overrides(slurm).items()}
        if slurm
        else None,
    )
    print_report(comparison.report)
    echo(f"The report is {out / 'report.html'}")
    if comparison.runs["error"].notna().any():
        raise Exit(1)


def _typed(value: object) -> object:
    return int(value) if isinstance(value, str) and value.isdecimal() else value
