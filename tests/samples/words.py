"""A tokenizer of a few words, and a model that takes its tokens."""

from tokenizers import Tokenizer, models, pre_tokenizers

from tests.models import model

WORDS = ["[UNK]", "[PAD]", "a", "bad", "film", "good", "not", "café"]


def tokenizer():
    made = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]"))
    made.pre_tokenizer = pre_tokenizers.Whitespace()
    made.add_special_tokens(["[PAD]"])
    return made


def encoder():
    return model(
        """(int64[1,t] input_ids, int64[1,t] attention_mask) => (float[1,t,16] hidden) {
            e = Gather (table, input_ids)  hidden = MatMul (e, w) }""",
        table=(len(WORDS), 16),
        w=(16, 16),
    )
