"""`leukoscope-train evaluate`: score a model on labelled cells."""

import argparse
import io
import json
from pathlib import Path
from typing import Any

from leukoscope.cli import options
from leukoscope.cli.dispatch import complain
from leukoscope.cli.quiet import quiet_decoders
from leukoscope.domain.classes import UNIDENTIFIED
from leukoscope.durable import write_durably
from leukoscope.errors import InputError
from leukoscope.outputs import PLOT
from leukoscope.progress import progress
from leukoscope_trainer.cli import inputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_data(parser)
    options.add_model(parser)
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="save the confusion plot (.png, .svg or .pdf)"
    )
    options.add_json(parser)


@quiet_decoders()
def run(args: argparse.Namespace) -> int:
    from leukoscope.analysis.white_cells import type_patch
    from leukoscope.model.classifier import load_model
    from leukoscope.model.decision import Call
    from leukoscope.parallel import in_parallel
    from leukoscope_trainer.data.patches import Patch, patches_of
    from leukoscope_trainer.training.scores import scores

    if args.plot:
        if args.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(f"{args.plot}: a plot's name must end in .png, .svg or .pdf")
        inputs.prepare_output(args.plot, PLOT, *args.data)
    model, samples = load_model(args.model), inputs.listed_samples(args)

    def call_of(cut: Patch | InputError) -> Call | InputError:
        return cut if isinstance(cut, InputError) else type_patch(*cut, model)

    answers = progress(in_parallel(call_of, patches_of(samples, args.um_per_px)), "classifying", len(samples))
    truth, calls = [], []
    for sample, answer in zip(samples, answers, strict=True):
        if isinstance(answer, InputError):
            complain(answer)
        else:
            truth.append(sample.label)
            calls.append(answer)
    if not calls:
        raise InputError(f"{inputs.data_name(args)}: holds no image that can be read")
    sure = [
        call.label == label for call, label in zip(calls, truth, strict=True) if call.label != UNIDENTIFIED
    ]
    result = {
        "model": model.identity,
        **scores(truth, [call.best_label for call in calls]),
        "unidentified": 1 - len(sure) / len(calls),
        "accuracy_when_sure": sum(sure) / len(sure) if sure else None,
    }
    print(json.dumps(result) if args.json else _table(result))
    if args.plot:
        from leukoscope_trainer.training.plots import confusion_figure

        title = f"{result['accuracy']:.1%} of {result['cells']} cells"
        figure = confusion_figure(result["confusion"], result["classes"], title)
        figure.savefig(picture := io.BytesIO(), format=args.plot.suffix[1:].lower(), dpi=120)
        write_durably(args.plot, picture.getvalue())
    return int(len(calls) < len(samples))


def _table(result: dict[str, Any]) -> str:
    lines = [f"{'class':<24}{'cells':>6}{'recall':>9}{'precision':>11}{'F1':>8}"]
    lines += [
        f"{label:<24}{row['cells']:>6}{row['recall']:>9.1%}{row['precision']:>11.1%}{row['f1']:>8.3f}"
        for label, row in result["per_class"].items()
    ]
    rest = (
        ""
        if result["accuracy_when_sure"] is None
        else f"; {result['accuracy_when_sure']:.1%} of the rest right"
    )
    lines += [
        "",
        f"Accuracy {result['accuracy']:.1%} on {result['cells']} cells; "
        f"F1 {result['f1']:.3f}; MCC {result['mcc']:.3f}.",
        f"Unidentified {result['unidentified']:.1%}{rest}.",
    ]
    return "\n".join(lines)
