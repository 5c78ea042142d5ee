"""Messages in the keyed topic outlive the release that wrote them."""

import numpy as np

from monitor.runners.workers.messages.repartition_messages import Loss, Rejects, Terms, Tick, decode

# Written by the router of the first release.
RELEASED = [
    (
        "87a474797065a972656a656374732f31a36e6f77cb408f400000000000a56d6f64656ca16da5746f706963a1"
        "74a9706172746974696f6e00a76f666673657473910ca5636f64657391ad756e6b6e6f776e5f636c617373"
    ),
    (
        "8fa474797065a86576656e74732f31a36e6f77cb408f400000000000a56d6f64656ca16da5746f706963a174"
        "a9706172746974696f6e00a76f666673657473930a0b0da57465726d7394cb4143c68000000000c0c3cd03e8"
        "a369647393a137a137c0a474696d6593cb408f400000000000cb408c200000000000cb408f400000000000a7"
        "76657273696f6e93a27631c0c0a970726564696374656493a162c0a161a661637475616c93c0a161a162a573"
        "636f726593cb3fe8000000000000cb7ff8000000000000cb7ff8000000000000ac636c6173735f73636f7265"
        "7382a16193cb7ff8000000000000cb7ff8000000000000cb3fe8000000000000a16293cb7ff8000000000000"
        "cb7ff8000000000000cb3fd0000000000000a87365676d656e747381a46369747993a75ac3bc72696368c0c0"
    ),
    (
        "83a474797065a67469636b2f31a36e6f77cb408f400000000000a66d6f64656c7381a16d94cb4143c6800000"
        "0000c0c3cd03e8"
    ),
    (
        "87a474797065a66c6f73732f31a36e6f77cb408f400000000000a56d6f64656ca0a5746f706963a174a97061"
        "72746974696f6e00a76f6666736574739103a77265636f72647304"
    ),
]


def test_messages_of_the_first_release_are_read():
    rejects, events, tick, loss = (decode(bytes.fromhex(text)) for text in RELEASED)
    assert rejects == Rejects(1000, "m", "t", 0, [12], ["unknown_class"])
    assert tick == Tick(1000, {"m": Terms(30 * 86400, None, True, 1000)})
    assert loss == Loss(1000, "", "t", 0, [3], 4)
    np.testing.assert_equal(
        events.batch(0).to_lists(),
        {
            "id_texts": ["7", "7", None],
            "ranking": None,
            "time": [1000, 900, 1000],
            "version": ["v1", None, None],
            "predicted": ["b", None, "a"],
            "actual": [None, "a", "b"],
            "score": [0.75, np.nan, np.nan],
            "class_scores": {"a": [np.nan, np.nan, 0.75], "b": [np.nan, np.nan, 0.25]},
            "segments": {"city": ["Zürich", None, None]},
            "values": {},
        },
    )
    assert (events.offsets, events.batch(2).actual.tolist()) == ([10, 11, 13], ["b"])
