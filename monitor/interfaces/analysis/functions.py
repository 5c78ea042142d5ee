"""The functions that `monitor` exports."""

from monitor.interfaces.analysis import run
from monitor.interfaces.analysis.keywords import public
from monitor.interfaces.analysis.options import CompareKeywords, ExplainKeywords, ReportKeywords

report = public(run.report, ReportKeywords)
explain = public(run.explain, ExplainKeywords)
compare = public(run.compare, CompareKeywords)
