"""A nightly job in a scratch folder, whose coders know the true labels."""

import datetime
import json

import pandas as pd
import pyarrow as pa
from harness import here

from genreconf.locations import Location


def date(day):
    return str(datetime.date(2025, 1, 1) + datetime.timedelta(day))


class Job:
    def __init__(self, bench, name, target, training=None, home=None, options="", nightly=""):
        self.folder, self.truth = bench.scratch / name, {}
        (self.folder / "back").mkdir(parents=True)
        if training is not None:
            training[["id", "text", "code"]].to_csv(self.folder / "coded.csv", index=False)
            nightly += '\ntraining = "coded.csv"'
        self.home, self.config = (
            Location.of(home or str(self.folder / "home")),
            self.folder / "c.toml",
        )
        self.config.write_text(
            f'label = "code"\ntarget-accuracy = {target}\n{options}\n[nightly]\n'
            f'home = "{self.home}"\ninbox = "in/{{date}}"\ncorrections = "back"\n{nightly}\n'
        )

    def list_codes(self, codes):
        """Write a code book without titles."""
        book = pd.DataFrame({"code": sorted(set(codes)), "title": ""})
        book.to_csv(self.folder / "book.csv", index=False)

    def inbox(self, day):
        folder = self.folder / "in" / date(day)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def deliver(self, day, records):
        records[["id", "text"]].to_csv(self.inbox(day) / "records.csv", index=False)
        if "code" in records:
            self.truth |= zip(records.id, records.code, strict=True)

    def arguments(self, day):
        return ["nightly", "--config", str(self.config), "--date", date(day)]

    def night(self, day):
        """Run a night, whose inbox is empty unless something was delivered, and give its status."""
        self.inbox(day)
        return here(*self.arguments(day), allowed=(0, 3))

    def manifest(self, day):
        place = self.home / "runs" / date(day) / "manifest.json"
        return json.loads(place.read()) if place.exists() else None

    def output(self, day, name):
        place = self.home / "runs" / date(day) / self.manifest(day)["outputs"][name]
        return pa.BufferReader(place.read())

    def fill_in(self, day):
        """Return both sheets, and say how many rows they had."""
        rows = 0
        for name in "review", "audit":
            sheet = pd.read_excel(self.output(day, name), dtype=str, engine="calamine")
            decided = pd.DataFrame({"ref": sheet.ref, "decision": sheet.id.map(self.truth)})
            decided.to_csv(self.folder / "back" / f"{name}-{day}.csv", index=False)
            rows += len(sheet)
        return rows

    def finish(self, first_day):
        """Run nights until both sheets are empty. Returns how many nights and rows that took."""
        day, rows = first_day, 0
        while self.night(day) in (0, 3) and (asked := self.fill_in(day)):
            day, rows = day + 1, rows + asked
        return day + 1 - first_day, rows

    def export(self, *options):
        here("export", "--config", self.config, "--out", self.folder / "final", *options)
        return pd.read_parquet(self.folder / "final" / "coded.parquet")

    def accuracy(self, final):
        """That of the model's rows."""
        rows = final[final.decided_by == "model"]
        return (rows.code == rows.id.map(self.truth)).mean()
