"""Fills in a dashboard's variables as Grafana does, and asks real Prometheus."""

import json
import os
import re
from pathlib import Path
from urllib.parse import quote

from tests.deploy.tools import node_modules, tool


class Viewer:
    def __init__(self, prometheus, board, time=None, **chosen):
        self.when = {"time": time} if time else {}
        self.prometheus, self.board, self.values, self.chosen = prometheus, board, {}, {}
        for variable in board["templating"]["list"][1:]:
            name = variable["name"]
            value = chosen.get(name, variable.get("current", {}).get("value"))
            if value == "$__all":
                self.values[name] = variable["allValue"]
            else:
                offered = self.options(name)
                self.chosen[name] = value = value if value in offered else next(iter(offered), "")
                self.values[name] = re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", value)

    def fill(self, text):
        def value(found):
            name = found[1] or found[2] or found[3]
            if name in self.values:
                assert found[0] == f"${{{name}:regex}}", "a name was taken for a variable"
            return {"__rate_interval": "20m" if self.when else "1m", **self.values}.get(
                name, found[0]
            )

        return re.sub(r"\$(\w+)|\[\[(\w+)\]\]|\$\{(\w+)[^}]*\}", value, text)

    def options(self, name):
        variable = next(v for v in self.board["templating"]["list"] if v["name"] == name)
        query = re.fullmatch(r"label_values\((.+), (\w+)\)", self.fill(variable["query"]))
        path = f"/api/v1/label/{query[2]}/values"
        found = self.prometheus.http.get(path, params={"match[]": query[1]}).raise_for_status()
        return [value for value in found.json()["data"] if re.match(variable["regex"][1:-1], value)]

    def ask(self, expression):
        return self.prometheus.query(self.fill(expression), **self.when)

    def panel(self, title):
        return next(panel for panel in self.board["panels"] if panel["title"].startswith(title))

    def read(self, title, index, *labels):
        found = self.ask(self.panel(title)["targets"][index]["expr"])
        return {tuple(s["metric"].get(k, "") for k in labels): float(s["value"][1]) for s in found}

    def empty(self):
        """The queries that return nothing."""
        queries = [q for panel in self.board["panels"] for q in panel.get("targets", ())]
        queries += self.board["annotations"]["list"]
        return {query["expr"] for query in queries if not self.ask(query["expr"])}

    def tables(self):
        """Each table's rows by its title, as Grafana's own transformations leave them."""
        panels = [panel for panel in self.board["panels"] if panel["type"] == "table"]
        jobs = [
            {
                "answers": {query["refId"]: self.ask(query["expr"]) for query in panel["targets"]},
                "transformations": panel["transformations"],
            }
            for panel in panels
        ]
        script, environment = Path(__file__).with_name("transform.cjs"), os.environ.copy()
        environment["NODE_PATH"] = str(node_modules("@grafana/data"))
        tables = json.loads(tool("node", script, input=json.dumps(jobs), env=environment))
        return {panel["title"]: rows for panel, rows in zip(panels, tables, strict=True)}

    def address(self, url, cell=None):
        """Where a link leads. `cell` is the value that was clicked."""
        values = self.chosen | {"__value.raw": cell}
        formats = {"raw": str, "percentencode": lambda text: quote(text, safe="")}
        return re.sub(r"\$\{([\w.]+):(\w+)\}", lambda m: formats[m[2]](values[m[1]]), url)

    def link(self, title, column, cell):
        overrides = self.panel(title)["fieldConfig"]["overrides"]
        [settings] = (o["properties"] for o in overrides if o["matcher"]["options"] == column)
        [[link]] = (setting["value"] for setting in settings if setting["id"] == "links")
        return self.address(link["url"], cell)
