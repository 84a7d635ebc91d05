package guide

import (
	"maps"
	"regexp"
	"strings"
)

// Matcher compares what commands print with what one page shows. The zero value is ready for use.
//
// Spacing and blank lines do not count. "..." stands for any text, and on a line of its own for any
// lines. An age such as "5s" stands for any age. An address of a Service, a pod or a load balancer
// stands for any of its range, but for the same one wherever the page shows it.
type Matcher struct {
	// addresses maps each address that the page has shown to the real one.
	addresses map[string]string
}

const age = `\d+[smhd](?:\d+[smh])?`

var (
	addressRange = regexp.MustCompile(`^(?:10\.96\.|10\.244\.|192\.0\.2\.)`)
	variable     = regexp.MustCompile(`\.\.\.|\b` + age + `\b|\b(?:10\.96\.\d+|10\.244\.\d+|192\.0\.2)\.\d+\b`)
)

// Match reports whether got is what the page shows. If so, it remembers the addresses in it.
func (m *Matcher) Match(shown, got string) bool {
	pattern, shownAddresses := compile(shown)
	match := pattern.FindStringSubmatch(normalize(got))
	if match == nil {
		return false
	}
	addresses := map[string]string{}
	maps.Copy(addresses, m.addresses)
	for i, address := range shownAddresses {
		if earlier, ok := addresses[address]; ok && earlier != match[i+1] {
			return false
		}
		addresses[address] = match[i+1]
	}
	m.addresses = addresses
	return true
}

// compile returns a pattern with one group for each address.
func compile(shown string) (_ *regexp.Regexp, addresses []string) {
	var pattern strings.Builder
	for line := range strings.Lines(normalize(shown)) {
		if line == "...\n" {
			pattern.WriteString(`(?:.*\n)*`)
			continue
		}
		literals := variable.Split(line, -1)
		for i, text := range variable.FindAllString(line, -1) {
			pattern.WriteString(regexp.QuoteMeta(literals[i]))
			switch prefix := addressRange.FindString(text); {
			case prefix != "":
				addresses = append(addresses, text)
				pattern.WriteString(`(` + regexp.QuoteMeta(prefix) + `\d+(?:\.\d+)?)`)
			case text == "...":
				pattern.WriteString(`.*`)
			default:
				pattern.WriteString(age)
			}
		}
		pattern.WriteString(regexp.QuoteMeta(literals[len(literals)-1]))
	}
	return regexp.MustCompile(`^` + pattern.String() + `$`), addresses
}

func normalize(text string) string {
	var lines strings.Builder
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 {
			lines.WriteString(strings.Join(words, " ") + "\n")
		}
	}
	return lines.String()
}
