"""Analyses of counts over time: when a figure fell, in which slice, and what is usual for it.

A figure is a metric's value. A slice is the cases with one value of a segment, such as country=US,
and a cross is a segment made of two others. Start at `explain`, which sets aside falls that
recovered (`dips`), finds when a lasting fall began (`onset`), decides where it lies (`finding`),
and returns an `Explanation`.
"""
