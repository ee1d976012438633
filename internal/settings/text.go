package settings

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ramify-mq/ramify/internal/model"
)

// Undoes reports whether a text turns a setting off.
func Undoes(text string) bool { return slices.Contains([]string{"none", "off", "0"}, text) }

// Parse reads a number or a switch, as it is written in a flag or a file. It does not check the range.
func (s Setting) Parse(text string) (int64, error) {
	switch {
	case Undoes(text):
		return 0, nil
	case s.Kind == Count:
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && n >= 0 {
			return n, nil
		}
		return 0, errors.New("give a whole number, or none")
	case s.Kind == Size:
		if size, ok := ParseSize(text); ok {
			return size, nil
		}
		return 0, errors.New("give a size such as 512KiB or 1.5GiB, or none")
	case s.Kind == Duration:
		if d, ok := model.ParseDuration(text); ok {
			return int64(d), nil
		}
		return 0, errors.New("give a length of time such as 500ms, 30m or 7d, or none")
	}
	switch on, err := strconv.ParseBool(text); {
	case on || text == "on":
		return 1, nil
	case err != nil:
		return 0, errors.New("give true or false")
	}
	return 0, nil
}

// ParseSize reads a size above zero, such as 512MiB.
func ParseSize(text string) (int64, bool) {
	size, err := humanize.ParseBytes(text)
	// A comma would be dropped, and 1,5GiB read as 15.
	if err != nil || size == 0 || size > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, false
	}
	return int64(size), true
}

// ParseApps reads the names of apps, with commas between them. The list is empty, and not nil, if the text undoes the setting.
func ParseApps(text string) ([]string, error) {
	apps := []string{}
	if text == "" || Undoes(text) {
		return apps, nil
	}
	for app := range strings.SplitSeq(text, ",") {
		app = strings.TrimSpace(app)
		if err := model.CheckName("app", app); err != nil {
			return nil, err
		}
		apps = append(apps, app)
	}
	return apps, nil
}

// Exact writes a number or a switch in ASCII, so that Parse returns that very value. Format may round a size.
func (s Setting) Exact(value int64) string {
	switch {
	case s.Kind == Switch:
		return strconv.FormatBool(value != 0)
	case value == 0:
		return "none"
	case s.Kind == Duration:
		return strings.Replace(model.FormatDuration(time.Duration(value)), "µ", "u", 1)
	case s.Kind == Size:
		for _, unit := range sizeUnits {
			if value%unit.bytes == 0 {
				return strconv.FormatInt(value/unit.bytes, 10) + unit.name
			}
		}
	}
	return strconv.FormatInt(value, 10)
}

// sizeUnits has the largest unit first.
var sizeUnits = []struct {
	name  string
	bytes int64
}{
	{"TiB", humanize.TiByte}, {"TB", humanize.TByte}, {"GiB", humanize.GiByte}, {"GB", humanize.GByte},
	{"MiB", humanize.MiByte}, {"MB", humanize.MByte}, {"KiB", humanize.KiByte}, {"kB", humanize.KByte},
}
