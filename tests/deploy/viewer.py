"""Fills in a dashboard's variables as Grafana does, and asks real Prometheus."""

import re


class Viewer:
    def __init__(self, prometheus, board, time=None, **chosen):
        self.when = {"time": time} if time else {}
        self.prometheus, self.board, self.values = prometheus, board, {}
        for variable in board["templating"]["list"][1:]:
            name = variable["name"]
            value = chosen.get(name, variable.get("current", {}).get("value"))
            if value == "$__all":
                self.values[name] = variable["allValue"]
            else:
                offered = self.options(name)
                value = value if value in offered else offered[0]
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
