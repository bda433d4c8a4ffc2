"""`leukoscope-train deploy`."""

import argparse
import json
from pathlib import Path

from leukoscope.cli.broker_options import add_broker, chosen_broker
from leukoscope.cli.options import add_json, between
from leukoscope.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("model", nargs="?", type=Path, metavar="MODEL", help="the model file to install")
    job.add_argument("--rollback", action="store_true", help="return each device to its previous model")
    job.add_argument("--new-key", action="store_true", help="make a signing key and print its public half")
    job.add_argument("--show-key", action="store_true", help="print the signing key's public half")
    parser.add_argument("--device", nargs="+", action="extend", metavar="ID", help="the devices to send to")
    parser.add_argument(
        "--key",
        type=Path,
        default="~/.config/leukoscope/deploy-key.pem",
        metavar="FILE",
        help="the signing key (default: %(default)s)",
    )
    parser.add_argument(
        "--timeout",
        type=between(float, 1.0, 3600.0),
        default=120.0,
        metavar="SECONDS",
        help="for each upload, and then for the replies (default: 120)",
    )
    add_json(parser)
    add_broker(parser, required=False)


def run(args: argparse.Namespace) -> int:
    from leukoscope.model.classifier import load_model
    from leukoscope.service.deploy.envelope import public_key_text
    from leukoscope_trainer.deployment import create_key, deploy, load_key

    key = (create_key if args.new_key else load_key)(args.key.expanduser())
    if args.new_key or args.show_key:
        keys = [public_key_text(key)]
        print(
            json.dumps({"trusted_keys": keys})
            if args.json
            else f"[deploy]\ntrusted_keys = {json.dumps(keys)}"
        )
        return 0
    if not (args.device and args.broker):
        raise InputError("say where to send it: --device ID… and --broker HOST[:PORT]")
    if args.model:
        load_model(args.model)  # A model that fails here would fail on every device.
    model = args.model.read_bytes() if args.model else None
    all_ok = True
    for outcome in deploy(chosen_broker(args), key, args.device, model, args.timeout):
        all_ok &= outcome.status == "ok"
        detail = f"now on model {outcome.detail}" if outcome.status == "ok" else outcome.detail
        line = json.dumps(outcome._asdict()) if args.json else f"{outcome.device}: {outcome.status}: {detail}"
        print(line, flush=True)
    return 0 if all_ok else 1
