package filter

import (
	"strings"
	"testing"
)

func TestAComparisonWithNullTestsForAbsence(t *testing.T) {
	for written, want := range map[string]struct {
		resolved string
		matches  bool
	}{
		"n != null":                       {"exists(n)", true},
		"felt != null":                    {"exists(felt)", false},
		"null == felt":                    {"!exists(felt)", true},
		"!(felt == null)":                 {"!(!exists(felt))", false},
		"(`a``b`)!=(null) and$key==null":  {"exists(`a``b`) and !exists($key)", false},
		"on and(n)!=null&&s == 'é null'":  {"on and exists(n)&&s == 'é null'", false},
		"(felt == null) == (n != null)":   {"(!exists(felt)) == (exists(n))", true},
		"`null` == null && !exists(null)": {"!exists(`null`) && !exists(null)", true},
		"n != `null`":                     {"n != `null`", false},
	} {
		resolved, err := Resolve(written)
		if err != nil || resolved != want.resolved {
			t.Errorf("%s is stored as %s, %v", written, resolved, err)
		}
		if again, err := Resolve(resolved); err != nil || again != resolved {
			t.Errorf("%s is resolved again as %s, %v", resolved, again, err)
		}
		if f, err := Compile("", written); err != nil || f.Match(sample) != want.matches {
			t.Errorf("%s: want %v, and the error is %v", written, want.matches, err)
		}
	}
}

func TestInAStoredFilterNullIsAProperty(t *testing.T) {
	stored := compile(t, "", "n != null")
	if stored.Match(sample) || !stored.Match(message("", "", props{"n": intValue(1), "null": intValue(2)})) {
		t.Error("the stored filter has changed its meaning")
	}
}

func TestWhatCannotHaveBeenMeantIsRefused(t *testing.T) {
	for hint, expressions := range map[string][]string{
		"in backticks, as in `Major Genre`": {`"Major Genre" != "Drama"`, `n > 1 && 'IMDB Rating' > 7`, `7 < ("IMDB Rating")`, `"a b" in ["x"]`,
			`"a b" like "x*"`, `"US Gross" / 2 > n`, `"is new"`, `on || !"is new"`, `"a b" != null`, `Major Genre == "Drama"`, `Top 10 == true`},
		"in backticks, as in `content-type`": {`content-type == "json"`, `x-y-z like "a*"`, `content-type in ["a"]`, `user-id != null`},
		"name == null":                       {"null", "n > null", "n + null == 1", "n + 1 == null", "null == null", "null == 5", "n in [1, null]", "n is null"},
		"write null,":                        {"n != NULL", "n == None"},
		"a date in quotes":                   {"date > 2001/02/01", "2026-03-04 <= day"},
		"write true,":                        {"on == True"},
	} {
		for _, expression := range expressions {
			if _, err := Compile("", expression); err == nil || !strings.Contains(err.Error(), hint) {
				t.Errorf("%s gave %v, want %q", expression, err, hint)
			}
		}
	}
}

func TestWhatMayHaveBeenMeantIsKept(t *testing.T) {
	for _, expression := range []string{`"eu" == region`, "1 == 1", "true", "a-b == 5", "a-b in [1]", "n == `True`", "None == 1", `s == "null"`, " "} {
		if resolved, err := Resolve(expression); err != nil || resolved != expression {
			t.Errorf("%s gave %s, %v", expression, resolved, err)
		}
	}
}
