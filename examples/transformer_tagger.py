"""Fine-tune a small transformer with a CRF layer, save it, load it again and tag raw text.

    pip install "maxsum[torch]" "transformers[torch]"
    python examples/transformer_tagger.py TRAIN.conll FOLDER "He reckons the deficit will narrow ."

Each line of TRAIN.conll has a word first and a BIO label last. A blank line ends a sentence.
"""

import sys
from pathlib import Path

import torch
from transformers import (
    AutoTokenizer,
    BertForTokenClassification,
    DataCollatorForTokenClassification,
    Trainer,
    TrainingArguments,
)

import maxsum as ms
from maxsum.torch import CRF

PRETRAINED = "sentence-transformers/all-MiniLM-L6-v2"


class BertCRF(BertForTokenClassification):
    def __init__(self, config):
        super().__init__(config)
        self.crf = CRF([config.id2label[a] for a in range(config.num_labels)], constraints="bio")
        self.post_init()

    def _init_weights(self, module):
        """It is called for the layers that a checkpoint lacks."""
        if isinstance(module, CRF) and not hasattr(module.transitions, "_is_hf_initialized"):
            module.reset_parameters()
        super()._init_weights(module)

    def forward(self, input_ids, attention_mask, labels=None):
        emissions = super().forward(input_ids, attention_mask).logits
        if labels is None:
            return {"logits": emissions}
        # Only the first piece of each word has a label. The layer steps over the others.
        loss = self.crf(emissions, labels, mask=labels != -100, reduction="token_mean")
        return {"loss": loss, "logits": emissions}


def encode(tokenizer, words, numbers):
    pieces = tokenizer(
        words, is_split_into_words=True, truncation=True, return_token_type_ids=False
    )
    owners = pieces.word_ids()
    is_first = [
        own not in (None, before) for own, before in zip(owners, [None, *owners], strict=False)
    ]
    return {
        **pieces,
        "labels": [
            numbers[own] if first else -100 for own, first in zip(owners, is_first, strict=True)
        ],
    }


def train(X, Y, folder, kind=BertCRF, epochs=1):
    names, tokenizer = (
        sorted({tag for y in Y for tag in y}),
        AutoTokenizer.from_pretrained(PRETRAINED),
    )
    examples = [encode(tokenizer, x, [*map(names.index, y)]) for x, y in zip(X, Y, strict=True)]
    torch.manual_seed(0)
    trainer = Trainer(
        kind.from_pretrained(PRETRAINED, id2label=dict(enumerate(names))),
        TrainingArguments(
            folder,
            num_train_epochs=epochs,
            learning_rate=3e-4,
            per_device_train_batch_size=16,
            save_strategy="no",
            report_to=[],
        ),
        data_collator=DataCollatorForTokenClassification(tokenizer),
        train_dataset=examples,
        processing_class=tokenizer,
    )
    trainer.train()
    trainer.save_model()


@torch.no_grad()
def tag(folder, X, kind=BertCRF):
    model, tokenizer = kind.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    for first in range(0, len(X), 32):
        batch = DataCollatorForTokenClassification(tokenizer)(
            [encode(tokenizer, x, [0] * len(x)) for x in X[first : first + 32]]
        )
        is_word = batch.pop("labels") == 0
        for labels in model.crf.decode(model(**batch)["logits"], mask=is_word).tolist():
            yield [model.config.id2label[a] for a in labels if a >= 0]


if __name__ == "__main__":
    data, folder, text = sys.argv[1:]
    blocks = Path(data).read_text(encoding="utf-8").strip().split("\n\n")
    rows = [[line.split() for line in block.splitlines()] for block in blocks]
    train(
        [[row[0] for row in own] for own in rows],
        [[row[-1] for row in own] for own in rows],
        folder,
    )
    words = text.split()
    for span in ms.metrics.spans(next(tag(folder, [words]))):
        print(span.type, *words[span.start : span.end])
