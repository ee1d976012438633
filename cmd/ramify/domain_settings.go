package main

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/settings"
)

// addSettingFlags gives "domain apply" a flag for each of settings.All. One that is not given leaves its field nil.
func addSettingFlags(flags *pflag.FlagSet, into *client.DomainSettings) {
	flags.StringVar((*string)(&into.Mode), "mode", "", "the `MODE`, which a new domain needs: "+model.ModeNames)
	for _, s := range settings.All {
		switch s.Kind {
		case settings.Apps:
			flags.Func(s.Flag, s.Help, func(text string) error { return addApps(into, text) })
		case settings.Confirm:
			flags.StringVar((*string)(&into.Confirm), s.Flag, "", s.Help)
		case settings.Switch:
			flags.VarPF(settingFlag{s, into}, s.Flag, "", s.Help).NoOptDefVal = "true"
		default:
			help := s.Help + textIf(s.Default != 0, " (default "+s.Format(s.Default)+")") +
				textIf(s.ReplayDefault != 0, " (default "+s.Format(s.ReplayDefault)+" in fan-out, stream and state)")
			flags.Var(settingFlag{s, into}, s.Flag, help)
		}
	}
}

func addApps(into *client.DomainSettings, text string) error {
	apps, err := settings.ParseApps(text)
	if len(apps) > 0 {
		apps = append(into.Apps, apps...)
	}
	into.Apps = apps
	return err
}

// settingFlag is the flag of a setting that is a number or a switch. into points to a struct that has the setting's field.
type settingFlag struct {
	setting settings.Setting
	into    any
}

func (f settingFlag) String() string { return "" }

func (f settingFlag) Type() string {
	return [...]string{settings.Count: "N", settings.Size: "SIZE", settings.Duration: "D", settings.Switch: "bool"}[f.setting.Kind]
}

func (f settingFlag) Set(text string) error {
	value, err := f.setting.Parse(text)
	f.setting.Set(f.into, value)
	return err
}

// settingTexts returns a row of flag and value for each setting that is not off.
func settingTexts(d client.Domain) (rows table) {
	for _, s := range settings.All {
		var text string
		switch s.Kind {
		case settings.Apps:
			text = strings.Join(d.Apps, ",")
		case settings.Confirm:
			text = textIf(d.Mode != client.Broadcast, string(d.Confirm))
		default:
			value, _ := s.Get(&d)
			text = textIf(value > 0, s.Format(value))
		}
		if text != "" {
			rows.add(s.Flag, text)
		}
	}
	return rows
}
