// Package domainfile keeps the settings of domains in YAML. It writes such a file, reads one, and works out what applying it would change.
// It knows no setting by name: all come from the table in package settings.
package domainfile

import (
	"fmt"
	"strings"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/settings"
)

// The keys of a file, beside the names of domains and settings.
const (
	domainsKey = "domains"
	modeKey    = "mode"
)

// File is a file that has been read. Its values are well formed, but have not been checked against a cluster.
type File struct{ domains []declared }

// declared is what a file says of one domain.
type declared struct {
	name string
	line int
	// mode is empty if it is left out. modeLine is then the domain's line.
	mode     client.Mode
	modeLine int
	values   []value
}

// value is one setting of a domain. Only the field of its kind is set.
type value struct {
	setting settings.Setting
	// line is 0 for a value that is not from a file.
	line    int
	number  int64
	apps    []string
	confirm client.Confirm
}

// valuesOf returns every setting of a domain, in the order of the table.
func valuesOf(domain client.Domain) []value {
	values := make([]value, len(settings.All))
	for i, setting := range settings.All {
		values[i].setting = setting
		switch setting.Kind {
		case settings.Apps:
			values[i].apps = domain.Apps
		case settings.Confirm:
			values[i].confirm = domain.Confirm
		default:
			values[i].number, _ = setting.Get(&domain)
		}
	}
	return values
}

// request is the call that gives a domain these values.
func request(name string, mode client.Mode, values []value) client.DomainSettings {
	given := client.DomainSettings{Name: name, Mode: mode}
	for _, v := range values {
		switch v.setting.Kind {
		case settings.Apps:
			given.Apps = append([]string{}, v.apps...)
		case settings.Confirm:
			given.Confirm = v.confirm
		default:
			v.setting.Set(&given, v.number)
		}
	}
	return given
}

func (v value) isOff() bool {
	return v.number == 0 && len(v.apps) == 0 && v.confirm != client.ConfirmAll
}

func (v value) isOfSameSetting(other value) bool { return v.setting.Flag == other.setting.Flag }

func (v value) equals(other value) bool {
	return v.isOfSameSetting(other) && v.String() == other.String()
}

// String writes the value exactly, as a file may have it.
func (v value) String() string {
	switch v.setting.Kind {
	case settings.Apps:
		return "[" + strings.Join(v.apps, ", ") + "]"
	case settings.Confirm:
		return string(v.confirm)
	}
	return v.setting.Exact(v.number)
}

// errorAt blames a line of the file.
func errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("line %d: %w", line, fmt.Errorf(format, args...))
}
