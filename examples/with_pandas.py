"""Asks one question of each row of a table."""

import pandas as pd

from qanet_reader import Reader

table = pd.DataFrame(
    {
        "text": [
            "The Harlow ferry was built in 1926 by Tern Shipyards.",
            "Sailings are cancelled when the wind is above 40 knots.",
            None,
        ]
    }
)
pairs = [("When was the ferry built?", text) for text in table["text"].fillna("")]
predictions = Reader.load().answer_batch(pairs)
table["built"] = [prediction.answer or None for prediction in predictions]
table["score"] = [prediction.score for prediction in predictions]
print(table)
