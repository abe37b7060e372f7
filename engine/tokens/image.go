package tokens

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"image/jpeg"
	"io"
	"math"
	"strings"
)

const (
	// Anthropic's newer models scale an image down to maxEdge, and charge a token for each patch.
	maxEdge, patchEdge, maxImageTokens = 2576, 28, 4784
	// OpenAI's tiles cost more than that for a small image.
	tileEdge, perTile, perTiledImage, maxSmallTiles = 512, 170, 85, 4
)

// image counts one in base64, and decodes only its header.
func image(encoded string) int {
	return cmp.Or(imageOf(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded))), unseenAttachment)
}

// imageOf is 0 for a file that is no image of a known format.
func imageOf(file io.Reader) int {
	width, height := dimensions(bufio.NewReader(file))
	if width == 0 || height == 0 {
		return 0
	}
	scale := min(1, maxEdge/max(width, height))
	squares := func(edge float64) int { return int(math.Ceil(width*scale/edge) * math.Ceil(height*scale/edge)) }
	return max(min(squares(patchEdge), maxImageTokens), perTiledImage+perTile*min(squares(tileEdge), maxSmallTiles))
}

func dimensions(file *bufio.Reader) (width, height float64) {
	const headerBytes = 30
	head, err := file.Peek(headerBytes)
	little, big := binary.LittleEndian, binary.BigEndian
	switch {
	case err != nil:
	case has(head, 0, "\x89PNG"):
		return float64(big.Uint32(head[16:])), float64(big.Uint32(head[20:]))
	case has(head, 0, "GIF87a"), has(head, 0, "GIF89a"):
		return float64(little.Uint16(head[6:])), float64(little.Uint16(head[8:]))
	case has(head, 8, "WEBPVP8 "):
		return float64(little.Uint16(head[26:]) & 0x3fff), float64(little.Uint16(head[28:]) & 0x3fff)
	case has(head, 8, "WEBPVP8L"):
		bits := little.Uint32(head[21:])
		return float64(1 + bits&0x3fff), float64(1 + bits>>14&0x3fff)
	case has(head, 8, "WEBPVP8X"):
		return float64(1 + little.Uint32(head[23:])>>8), float64(1 + little.Uint32(head[26:])>>8)
	case has(head, 0, "\xff\xd8"):
		config, _ := jpeg.DecodeConfig(file) // it is zero with an error
		return float64(config.Width), float64(config.Height)
	}
	return 0, 0
}

// has reports whether data has mark at that offset.
func has(data []byte, offset int, mark string) bool {
	return len(data) >= offset+len(mark) && string(data[offset:offset+len(mark)]) == mark
}
