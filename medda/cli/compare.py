from pathlib import Path
from typing import Annotated

from typer import Exit, Option, echo

from medda.cli import options

FORMATS_HELP = "Any of html, pdf, xlsx, csv, json, markdown, latex and svg; or all."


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
        bool,
        Option("--oracle", help="Also show the best validation by target labels, as papers do."),
    ] = False,
    formats: Annotated[
        list[str] | None,
        Option(
            "--format", metavar="NAME,...", help=FORMATS_HELP, show_default="html,markdown,latex"
        ),
    ] = None,
    jobs: Annotated[int, Option(help="How many local processes share the work.")] = 1,
    slurm: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUE", help="Submit to Slurm, such as slurm_partition=gpu. Repeatable."
        ),
    ] = None,
) -> None:
    """Run several methods and seeds, and set them against source-only."""
    from medda.cli.summary import print_summary
    from medda.recipe.loading import parse_overrides
    from medda.workflows.compare import DEFAULT_FORMATS, compare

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
        formats=formats or DEFAULT_FORMATS,
        jobs=jobs,
        slurm={key: _typed(value) for key, value in parse_overrides(slurm).items()}
        if slurm
        else None,
    )
    print_summary(comparison.report)
    echo(f"Wrote the comparison to {out}")
    if comparison.runs["error"].notna().any():
        raise Exit(1)


def _typed(value: object) -> object:
    return int(value) if isinstance(value, str) and value.isdecimal() else value
