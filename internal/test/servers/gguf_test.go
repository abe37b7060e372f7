package servers

import (
	"bytes"
	"encoding/binary"
	"fmt"
)

// A GGUF file of version 3 is a header, typed settings, a table of tensors, and their data.

const ggufAlignment = 32

// The codes of the types of a setting.
const (
	ggufUint32  uint32 = 4
	ggufInt32   uint32 = 5
	ggufFloat32 uint32 = 6
	ggufBool    uint32 = 7
	ggufString  uint32 = 8
	ggufArray   uint32 = 9
)

type setting struct {
	name  string
	value any
}

// tensor holds 32-bit floats. Its size in bytes must be a multiple of the alignment.
type tensor struct {
	name   string
	shape  []uint64
	values []float32
}

type ggufWriter struct{ bytes.Buffer }

func (w *ggufWriter) put(values ...any) {
	for _, value := range values {
		if text, isText := value.(string); isText {
			w.put(uint64(len(text)))
			w.WriteString(text)
		} else if err := binary.Write(w, binary.LittleEndian, value); err != nil {
			panic(err)
		}
	}
}

func (w *ggufWriter) putTyped(value any) {
	switch v := value.(type) {
	case int:
		w.put(ggufUint32, uint32(v))
	case float64:
		w.put(ggufFloat32, float32(v))
	case bool:
		w.put(ggufBool, v)
	case string:
		w.put(ggufString, v)
	case []int32:
		w.put(ggufArray, ggufInt32, uint64(len(v)), v)
	case []string:
		w.put(ggufArray, ggufString, uint64(len(v)))
		for _, text := range v {
			w.put(text)
		}
	default:
		panic(fmt.Sprintf("GGUF has no type for %T", value))
	}
}

func encodeGGUF(settings []setting, tensors []tensor) []byte {
	const version, float32Tensor = uint32(3), uint32(0)
	var w ggufWriter
	w.put([]byte("GGUF"), version, uint64(len(tensors)), uint64(len(settings)))
	for _, s := range settings {
		w.put(s.name)
		w.putTyped(s.value)
	}
	offset := 0
	for _, t := range tensors {
		w.put(t.name, uint32(len(t.shape)), t.shape, float32Tensor, uint64(offset))
		offset += binary.Size(t.values)
	}
	for w.Len()%ggufAlignment != 0 {
		w.WriteByte(0)
	}
	for _, t := range tensors {
		w.put(t.values)
	}
	return w.Bytes()
}
