package main

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/settings"
)

func TestTheTableOfSettingsHasEveryFieldOfADomain(t *testing.T) {
	for _, structure := range []any{model.Domain{}, client.Domain{}, client.DomainSettings{}} {
		var fields, listed []string
		for _, field := range reflect.VisibleFields(reflect.TypeOf(structure)) {
			if !slices.Contains([]string{"_", "Name", "Mode", "Version", "Queues", "HasDeadTTL"}, field.Name) {
				fields = append(fields, strings.Replace(field.Name, "ConfirmAll", "Confirm", 1))
			}
		}
		for _, s := range settings.All {
			listed = append(listed, strings.Replace(s.Field, "ConfirmAll", "Confirm", 1))
		}
		if !slices.Equal(fields, listed) {
			t.Errorf("%T has the settings %v, and the table has %v", structure, fields, listed)
		}
	}
}

func TestTheManualHasEverySettingWithItsModesAndItsDefault(t *testing.T) {
	page, err := os.ReadFile("../../docs/domains.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range settings.All {
		row := regexp.MustCompile("(?m)^\\|[^|]*`--" + s.Flag + "[ `].*").FindString(string(page))
		if row == "" {
			t.Errorf("--%s has no row", s.Flag)
		}
		modes := "all"
		if len(s.Modes) < len(model.Modes) {
			modes = strings.ReplaceAll(strings.Trim(fmt.Sprint(s.Modes), "[]"), " ", ", ")
		}
		if !strings.Contains(row, "| "+modes+" |") {
			t.Errorf("the modes %s are not in the row %s", modes, row)
		}
		for _, value := range []int64{s.Default, s.ReplayDefault} {
			if value != 0 && !strings.Contains(row, s.Format(value)) {
				t.Errorf("the default %s is not in the row %s", s.Format(value), row)
			}
		}
	}
}
