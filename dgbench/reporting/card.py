"""The short card beside an exported model."""

import json
from collections.abc import Sequence
from pathlib import Path

from dgbench.errors import some
from dgbench.metrics import METRICS
from dgbench.reporting.layout import EMPTY, Table
from dgbench.reporting.render import as_markdown, to_markdown
from dgbench.reporting.sheet import MANY
from dgbench.selection import Choice


def card_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.md")


def _own_scores(choice: Choice) -> Table:
    record, measure = choice.record, METRICS[choice.record.run.metric].title
    sites = sorted(record.run.tested, key=choice.tested)
    caption = f"{measure} (%) at sites that it never trained on" + (f"; the worst {MANY}." if sites[MANY:] else ".")
    table = Table("This model", caption, ["Site", "Images", measure])
    for site in sites[:MANY]:
        score = f"{100 * choice.tested(site):.1f}".replace("nan", EMPTY)
        table.body.append([site, f"{record.sizes[record.column(site, 'in')]:,}", score])
    return table


def card(choice: Choice, model: Path, preprocessing: str, tables: Sequence[Table]) -> str:
    run = choice.record.run
    share = "every image" if run.training.final_step is not None else "the training part"
    facts = {
        "Method": f"{run.method} on {run.backbone.name}, protocol {run.protocol}, seed {run.seed}, draw {run.draw}",
        "Data": f"{run.dataset}, version {run.data_digest[:8]}",
        "Training": f"{choice.step + 1:,} steps on {share} of {some(run.sources, MANY)}",
        "Input": f"float32 [image, 3, {run.image_size}, {run.image_size}]: {preprocessing}. The model normalises it",
        "Output": "a logit for each class, in this order: " + json.dumps(run.model_classes, ensure_ascii=False),
        "Run": run.id,
    }
    if run.request.warnings:
        facts["Found in the data"] = "; ".join(run.request.warnings)
    blocks = [
        f"# {as_markdown(model.name)}\n",
        "".join(f"- {name}: {as_markdown(fact)}\n" for name, fact in facts.items()),
    ]
    tables = [_own_scores(choice), *tables] if run.tested else tables
    blocks += ["## Scores at held-out sites\n", *map(to_markdown, tables)]
    return "\n".join(
        [*blocks, "A new site may score lower than any of these.\n" if tables else "No site was held out.\n"]
    )
