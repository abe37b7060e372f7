package recall

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	weekdayNames = `sunday|monday|tuesday|wednesday|thursday|friday|saturday`
	numberNames  = `one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve`
	amounts      = `\d{1,3}|` + numberNames + `|(?:a )?couple(?: of)?|(?:a )?few|several|an?`
	units        = `hour|day|weekend|week|month|year`
)

// relativeDate has a group for each of: an amount and a unit ago, the same for a stretch up to
// now, which one of a unit or a weekday, and a day with a name of its own.
var relativeDate = regexp.MustCompile(`(?i)\b(?:(` + amounts + `) (` + units + `)s? (?:ago|back)|` +
	`(?:last|past) (` + amounts + `) (` + units + `)s|` +
	`(last|past|this|on) (` + units + `|` + weekdayNames + `)|` +
	`(day before yesterday|yesterday|last night|today|tonight|this (?:morning|afternoon|evening)))\b`)

// inEnglish respells the commonest Chinese and Japanese dates.
var inEnglish = strings.NewReplacer(
	"前天", " 2 days ago ", "一昨日", " 2 days ago ", "昨天", " yesterday ", "昨日", " yesterday ", "昨晚", " yesterday ", "今天", " today ", "今日", " today ",
	"上周", " last week ", "上星期", " last week ", "上个星期", " last week ", "先週", " last week ", "这周", " this week ", "本周", " this week ", "今週", " this week ",
	"上个月", " last month ", "先月", " last month ", "这个月", " this month ", "今月", " this month ", "去年", " last year ", "昨年", " last year ",
)

var (
	hanAgo   = regexp.MustCompile(`(\d{1,3}|[一二两三四五六七八九十])(天|日|周|週間|个星期|个月|[かヶ]月|年)前`)
	hanUnits = map[string]string{"天": "day", "日": "day", "周": "week", "週間": "week", "个星期": "week", "个月": "month", "か月": "month", "ヶ月": "month", "年": "year"}
)

func respellDates(text string) string {
	return inEnglish.Replace(hanAgo.ReplaceAllStringFunc(text, func(date string) string {
		m := hanAgo.FindStringSubmatch(date)
		if i := slices.Index(strings.Split("一二三四五六七八九十", ""), strings.Replace(m[1], "两", "二", 1)); i >= 0 {
			m[1] = strconv.Itoa(i + 1)
		}
		return " " + m[1] + " " + hanUnits[m[2]] + "s ago "
	}))
}

// days is a period from the start of one day to the end of another, in UTC.
type days struct{ first, last time.Time }

// closeness allows for a day on each side, since the asker's days need not be UTC's.
func (d days) closeness(said time.Time) float32 {
	const day = 24 * time.Hour
	said = said.Truncate(day)
	switch {
	case !said.Before(d.first) && !said.After(d.last):
		return 2
	case !said.Before(d.first.Add(-day)) && !said.After(d.last.Add(day)):
		return 0.5
	}
	return 0
}

// relativePeriods finds the first few dates in text that count from now.
func relativePeriods(text string, now time.Time) (periods []period) {
	for _, m := range relativeDate.FindAllStringSubmatch(strings.ToLower(respellDates(text)), mostPeriods) {
		var d days
		switch weekday := slices.Index(strings.Split(weekdayNames, "|"), m[6]); {
		case m[1] != "":
			least, most := amountOf(m[1])
			d = days{unitBefore(now, m[2], most).first, unitBefore(now, m[2], least).last}
			if m[2] == "week" { // the calendar's week may be nearly one off
				d = days{unitBefore(now, "day", 7*most+3).first, unitBefore(now, "day", 7*least-3).last}
			}
		case m[3] != "":
			_, most := amountOf(m[3])
			d = days{unitBefore(now, m[4], most).first, unitBefore(now, "day", 0).last}
		case weekday >= 0:
			d = unitBefore(now, "day", 1+(int(now.UTC().Weekday())-weekday+6)%7)
		case m[5] == "last":
			d = unitBefore(now, m[6], 1)
		case m[5] == "past":
			d = days{unitBefore(now, m[6], 1).first, unitBefore(now, "day", 0).last}
		case m[5] == "this":
			d = unitBefore(now, m[6], 0)
		case m[5] == "on":
			continue
		default:
			d = unitBefore(now, "day", map[string]int{"day before yesterday": 2, "yesterday": 1, "last night": 1}[m[7]])
		}
		periods = append(periods, d)
	}
	return periods
}

func amountOf(words string) (least, most int) {
	switch n, err := strconv.Atoi(words); {
	case err == nil:
		return n, n
	case strings.Contains(words, "couple"):
		return 2, 3
	case strings.Contains(words, "few"), words == "several":
		return 2, 6
	}
	n := max(1, 1+slices.Index(strings.Split(numberNames, "|"), words))
	return n, n
}

// unitBefore returns the day, week or the like that is n before the present one. A week starts on Monday.
func unitBefore(now time.Time, unit string, n int) days {
	now = now.UTC()
	if unit == "hour" {
		now, n = now.Add(-time.Duration(n)*time.Hour), 0
	}
	year, month, day := now.Date()
	on := func(year int, month time.Month, day int) time.Time {
		return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	}
	monday := day - (int(now.Weekday())+6)%7 - 7*n
	switch unit {
	case "week":
		return days{on(year, month, monday), on(year, month, monday+6)}
	case "weekend":
		return days{on(year, month, monday+5), on(year, month, monday+6)}
	case "month":
		return days{on(year, month-time.Month(n), 1), on(year, month-time.Month(n)+1, 0)}
	case "year":
		return days{on(year-n, 1, 1), on(year-n, 12, 31)}
	}
	return days{on(year, month, day-n), on(year, month, day-n)}
}
