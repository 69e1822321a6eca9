"""Answer a question without PyTorch: python generate.py MODEL "What is the capital of France?" """

import sys

from tilekey.models import load_decoder

MOST_TOKENS = 200

decoder = load_decoder(sys.argv[1])  # a .gguf file, a folder or a hub name
chat = [{"role": "user", "content": sys.argv[2]}]
tokens = decoder.tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
pages = range((len(tokens) + MOST_TOKENS) // decoder.page_length + 1)
pool, new, start = decoder.new_pool(len(pages)), list(tokens), len(tokens)
while len(tokens) < start + MOST_TOKENS:
    logits = decoder.step(pool, new, [len(new)], [len(tokens)], [pages])
    new = [int(logits[0].argmax())]
    if new[0] in decoder.end_tokens:
        break
    tokens += new
print(decoder.tokenizer.decode(tokens[start:]))
