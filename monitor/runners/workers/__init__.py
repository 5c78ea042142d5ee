"""The join, spread over Quix Streams workers.

events -> router -> repartition messages, by model and id -> shard -> change messages -> `serve`
"""
