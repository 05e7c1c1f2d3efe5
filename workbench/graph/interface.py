"""The names by which Optimum's exports of language models are known, and those that join two."""

import re

TOKENS, MASK, LOGITS = "input_ids", "attention_mask", "logits"
POSITIONS, CACHE_POSITIONS = "position_ids", "cache_position"
#: Chooses the branch of a merged decoder: False for a prompt, and True on a cache.
USE_CACHE = "use_cache_branch"
PAST, PRESENT = re.compile(r"past_key_values\.(.+)"), re.compile(r"present\.(.+)")

#: What a decoder is given of its encoder.
SOURCE, SOURCE_MASK = "encoder_hidden_states", "encoder_attention_mask"
#: In an encoder that is joined to its decoder: the If that holds it, its condition and its result.
ENCODER, USE_ENCODER, ENCODED = "encoder", "use_encoder", "encoder_last_hidden_state"
#: There, those of the decoder's inputs that the encoder may have too start with this.
DECODER = "decoder_"
