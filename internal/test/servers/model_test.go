package servers

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"unicode"

	"github.com/stretchr/testify/require"
	"github.com/tiktoken-go/tokenizer/codec"
)

const (
	// answer is all that the model ever says. No token is in it twice.
	answer = "That is all noted."
	// width is the size of an embedding.
	width = 32
	// plainTokens is how much of cl100k the model has. Ollama reads the vocabulary at every request, so
	// all of it would be slow. Common words count the same, and rare ones more than the gateway expects.
	plainTokens = 20_000

	chatTemplate = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)

var cl100k = codec.NewCl100kBase()

// writeModel writes a llama model with the commonest tokens of cl100k, so that a server counts real tokens,
// and returns its path. Its one layer adds nothing, so each token alone decides the next.
func writeModel(t *testing.T) string {
	tokens, merges := vocabulary(t)
	tokens = append(tokens, "<|im_start|>", "<|im_end|>")
	const begin, end, plain, control = plainTokens, plainTokens + 1, 1, 3
	kinds := append(slices.Repeat([]int32{plain}, plainTokens), control, control)
	said, _, err := cl100k.Encode(answer)
	require.NoError(t, err)
	embeddings, outputs := successors(len(tokens), append(said, end))

	table, ones := []uint64{width, uint64(len(tokens))}, slices.Repeat([]float32{1}, width)
	tensors := []tensor{{"token_embd.weight", table, embeddings}, {"output.weight", table, outputs}}
	for _, name := range []string{"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"} {
		tensors = append(tensors, tensor{name + ".weight", []uint64{width}, ones})
	}
	for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"} {
		tensors = append(tensors, tensor{"blk.0." + name + ".weight", []uint64{width, width}, make([]float32, width*width)})
	}
	settings := []setting{
		{"general.architecture", "llama"},
		{"general.file_type", 0},
		{"llama.context_length", 131_072}, // far more than a server runs it with
		{"llama.vocab_size", len(tokens)},
		{"llama.block_count", 1},
		{"llama.embedding_length", width},
		{"llama.feed_forward_length", width},
		{"llama.rope.dimension_count", width},
		{"llama.attention.head_count", 1},
		{"llama.attention.head_count_kv", 1},
		{"llama.attention.layer_norm_rms_epsilon", 1e-5},
		{"tokenizer.chat_template", chatTemplate},
		{"tokenizer.ggml.model", "gpt2"},
		{"tokenizer.ggml.pre", "llama-bpe"},
		{"tokenizer.ggml.tokens", tokens},
		{"tokenizer.ggml.token_type", kinds},
		{"tokenizer.ggml.merges", merges},
		{"tokenizer.ggml.bos_token_id", begin},
		{"tokenizer.ggml.eos_token_id", end},
		{"tokenizer.ggml.add_bos_token", false},
	}
	path := filepath.Join(t.TempDir(), "tiny.gguf")
	require.NoError(t, os.WriteFile(path, encodeGGUF(settings, tensors), 0o600))
	return path
}

// successors returns weights under which each of said leads to the next, and any other token to
// the first. A token's embedding points along the axis of the place that follows it.
func successors(size int, said []uint) (embeddings, outputs []float32) {
	const certain = 30
	embeddings, outputs = make([]float32, size*width), make([]float32, size*width)
	for token := range size {
		place := slices.Index(said, uint(token))
		embeddings[token*width+place+1] = 1
		if place >= 0 {
			outputs[token*width+place] = certain
		}
	}
	return embeddings, outputs
}

// vocabulary returns cl100k as GPT-2's byte-pair encoding has it, with a printable letter for each
// byte. A merge is any way to make a token of two others.
func vocabulary(t *testing.T) (tokens, merges []string) {
	var letters [256]rune
	spare := rune(len(letters))
	for b := range letters {
		letters[b] = rune(b)
		if b == ' ' || !unicode.IsPrint(rune(b)) {
			letters[b] = spare
			spare++
		}
	}
	known := map[string]bool{}
	for id := range uint(plainTokens) {
		text, err := cl100k.Decode([]uint{id})
		require.NoError(t, err)
		var spelled []rune
		for _, b := range []byte(text) {
			spelled = append(spelled, letters[b])
		}
		tokens = append(tokens, string(spelled))
		known[string(spelled)] = true
	}
	for _, token := range tokens {
		for i := range token {
			if known[token[:i]] && known[token[i:]] {
				merges = append(merges, token[:i]+" "+token[i:])
			}
		}
	}
	return tokens, merges
}
