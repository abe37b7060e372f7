package tokens

import (
	"bytes"
	"encoding/binary"
)

// duration returns the seconds in a WAV, FLAC, Ogg, MP4 or MP3 file, and 0 for any other.
func duration(file []byte) float64 {
	const leastHeaderBytes = 44
	switch {
	case len(file) < leastHeaderBytes:
		return 0
	case has(file, 8, "WAVE"):
		// A file that was streamed does not have the length of its data, so its own stands for that.
		format := after(file, "fmt ", 16)
		return ratio(uint64(len(file)), uint64(binary.LittleEndian.Uint32(format[12:])))
	case has(file, 0, "fLaC"):
		bits := binary.BigEndian.Uint64(file[18:])
		return ratio(bits&(1<<36-1), bits>>44)
	case has(file, 0, "OggS"):
		return oggDuration(file)
	case has(file, 4, "ftyp"):
		header := after(file, "mvhd", 32)
		if header[0] == 1 {
			return ratio(binary.BigEndian.Uint64(header[24:]), uint64(binary.BigEndian.Uint32(header[20:])))
		}
		return ratio(uint64(binary.BigEndian.Uint32(header[16:])), uint64(binary.BigEndian.Uint32(header[12:])))
	}
	return mp3Duration(file)
}

// after returns the size bytes that follow a mark. Those that the file lacks are zero.
func after(file []byte, mark string, size int) []byte {
	_, rest, _ := bytes.Cut(file, []byte(mark))
	field := make([]byte, size)
	copy(field, rest)
	return field
}

func ratio(amount, perSecond uint64) float64 {
	if perSecond == 0 {
		return 0
	}
	return float64(amount) / float64(perSecond)
}

// oggDuration reads how many samples the last page has come to.
func oggDuration(file []byte) float64 {
	const opusRate = 48_000
	rate := uint64(binary.LittleEndian.Uint32(after(file, "\x01vorbis", 9)[5:]))
	if has(file, 28, "OpusHead") {
		rate = opusRate
	}
	lastPage := after(file[bytes.LastIndex(file, []byte("OggS")):], "OggS", 10)
	return ratio(binary.LittleEndian.Uint64(lastPage[2:]), rate)
}

// These are by a frame's own indexes. The first row of bit rates is MPEG 1's, in kbit/s.
var (
	mp3BitRates = [2][16]int{
		{0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320},
		{0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
	}
	mp3SampleRates = [4][4]int{{11025, 12000, 8000}, {}, {22050, 24000, 16000}, {44100, 48000, 32000}}
)

// mp3Duration walks the frames, since each may have its own bit rate.
func mp3Duration(file []byte) (seconds float64) {
	const tagHeaderBytes, mpeg1 = 10, 3
	start := 0
	if has(file, 0, "ID3") {
		start = tagHeaderBytes + int(file[6]&0x7f)<<21 + int(file[7]&0x7f)<<14 + int(file[8]&0x7f)<<7 + int(file[9]&0x7f)
	}
	at := start
	for at+2 < len(file) && file[at] == 0xff && file[at+1]&0xe6 == 0xe2 {
		version, rates := file[at+1]>>3&3, file[at+2]
		samples, bitRate := 1152, mp3BitRates[0][rates>>4]
		if version != mpeg1 {
			samples, bitRate = 576, mp3BitRates[1][rates>>4]
		}
		sampleRate := mp3SampleRates[version][rates>>2&3]
		if bitRate == 0 || sampleRate == 0 {
			break
		}
		seconds += float64(samples) / float64(sampleRate)
		at += samples/8*bitRate*1000/sampleRate + int(rates>>1&1)
	}
	// Raw samples can begin like a frame, by chance.
	if at-start < (len(file)-start)/2 {
		return 0
	}
	return seconds
}
