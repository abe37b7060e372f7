package node

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/turnpipe/turnpipe/internal/turn"
)

const (
	maxCount = 1 << 30
	maxSize  = math.MaxInt
)

// value is a setting of any type. Its String gives back what Set takes.
type value[T any] struct {
	target *T
	kind   string
	parse  func(string) (T, error)
	format func(T) string
}

func (v value[T]) Type() string   { return v.kind }
func (v value[T]) String() string { return v.format(*v.target) }

func (v value[T]) Set(text string) error {
	parsed, err := v.parse(strings.TrimSpace(text))
	if err == nil {
		*v.target = parsed
	}
	return err
}

// parseCount takes 128000, 128_000 and 128000.0, but not 128.000, which some
// would read as thousands.
func parseCount(text string) (int, error) {
	return strconv.Atoi(strings.TrimSuffix(strings.ReplaceAll(text, "_", ""), ".0"))
}

func count(target *int, initial, least, most int) pflag.Value {
	*target = initial
	return value[int]{target, "number", func(text string) (int, error) {
		n, err := parseCount(text)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("it must be a whole number from %d to %d, in plain digits", least, most)
		}
		return n, nil
	}, strconv.Itoa}
}

var sizeUnits = map[string]int{"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}

func size(target *int, initial, most int) pflag.Value {
	*target = initial
	format := func(n int) string {
		if n%(1<<20) == 0 {
			return strconv.Itoa(n>>20) + "MiB"
		}
		return strconv.Itoa(n)
	}
	return value[int]{target, "size", func(text string) (int, error) {
		digits := strings.TrimRight(text, "bBkKmMgGiI")
		n, err := parseCount(strings.TrimSpace(digits))
		unit := sizeUnits[strings.ToLower(text[len(digits):])]
		switch {
		case err != nil || n < 1 || unit == 0:
			return 0, errors.New("it must be a size, such as 1048576, 500KB or 32MiB")
		case n > most/unit:
			return 0, fmt.Errorf("it must be at most %s", format(most))
		}
		return n * unit, nil
	}, format}
}

func duration(target *time.Duration, initial time.Duration) pflag.Value {
	*target = initial
	return value[time.Duration]{target, "duration", parseDuration, time.Duration.String}
}

// optionalDuration is 0 when it is off. Its default is what target holds.
func optionalDuration(target *time.Duration) pflag.Value {
	return value[time.Duration]{target, "duration", func(text string) (time.Duration, error) {
		if text == "off" || text == "0" || text == "0s" {
			return 0, nil
		}
		return parseDuration(text)
	}, time.Duration.String}
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < time.Millisecond {
		return 0, errors.New("it must be a length of time with its unit, such as 30s, 5m or 1h")
	}
	return d, nil
}

// choice defaults to the first of its choices.
func choice(target *string, choices ...string) pflag.Value {
	*target = choices[0]
	return choiceFrom(target, choices...)
}

// choiceFrom defaults to what the target holds.
func choiceFrom(target *string, choices ...string) pflag.Value {
	return value[string]{target, "mode", func(text string) (string, error) {
		if text = strings.ToLower(text); !slices.Contains(choices, text) {
			return "", errors.New("it must be " + strings.Join(choices, " or "))
		}
		return text, nil
	}, func(text string) string { return text }}
}

// optionalChoice is empty until it is set.
func optionalChoice(target *string, choices ...string) pflag.Value {
	*target = ""
	return choiceFrom(target, choices...)
}

// names is a list with commas between.
func names(target *[]string) pflag.Value {
	return value[[]string]{target, "names", func(text string) (list []string, _ error) {
		for name := range strings.SplitSeq(text, ",") {
			if name = strings.TrimSpace(name); name != "" && !slices.Contains(list, name) {
				list = append(list, name)
			}
		}
		return list, nil
	}, func(list []string) string { return strings.Join(list, ",") }}
}

func threshold(target *turn.Threshold) pflag.Value {
	return value[turn.Threshold]{target, "size", parseThreshold, formatThreshold}
}

func formatThreshold(t turn.Threshold) string {
	switch {
	case t.Off:
		return "off"
	case t.Percent > 0:
		return strconv.FormatFloat(t.Percent, 'f', -1, 64) + "%"
	case t.Tokens > 0:
		return strconv.Itoa(t.Tokens)
	}
	return "auto"
}

func parseThreshold(text string) (turn.Threshold, error) {
	text = strings.ToLower(text)
	number, isPercent := strings.CutSuffix(text, "%")
	percent, _ := strconv.ParseFloat(strings.TrimSpace(number), 64)
	// A bare 80 is far more likely a percentage without its sign than a count.
	switch tokens, _ := parseCount(text); {
	case text == "auto":
		return turn.Threshold{}, nil
	case text == "off" || text == "false":
		return turn.Threshold{Off: true}, nil
	case isPercent && percent > 0 && percent <= 100:
		return turn.Threshold{Percent: percent}, nil
	case tokens > 100 && tokens <= maxCount:
		return turn.Threshold{Tokens: tokens}, nil
	}
	return turn.Threshold{}, errors.New("it must be more than 100 tokens, a percentage such as 80%, auto or off")
}
