package report

import (
	_ "embed"
	"html/template"
	"io"
	"slices"

	"evenflow/internal/analysis"
)

//go:embed report.html
var pageText string

// section is one input, or two side by side.
type section struct {
	Inputs []input
	Rows   [][]card
}

type input struct {
	*analysis.Result
	Role, Overview string
	Hidden         int
}

// card shows one flow. A card with no flow leaves a blank cell.
type card struct {
	*analysis.Flow
	Rows    []row
	Figures []figure
}

// HTML writes results as one page that needs no other file. Two inputs appear
// side by side, as before and after.
func HTML(w io.Writer, results []*analysis.Result) error {
	page, err := template.New("").Parse(pageText)
	if err != nil {
		return err
	}
	together := 1
	if len(results) == 2 {
		together = 2
	}
	var sections []section
	for group := range slices.Chunk(results, together) {
		sections = append(sections, newSection(group))
	}
	return page.Execute(w, map[string]any{"Sections": sections, "JitterNote": jitterNote})
}

func newSection(results []*analysis.Result) (s section) {
	roles := []string{""}
	if len(results) == 2 {
		roles = []string{"Before", "After"}
	}
	columns, longest := make([][]*analysis.Flow, len(results)), 0
	for i, r := range results {
		columns[i] = r.Main()
		columns[i] = columns[i][:min(len(columns[i]), mostDetailed)]
		s.Inputs = append(s.Inputs, input{r, roles[i], overview(r), len(r.Flows) - len(columns[i])})
		longest = max(longest, len(columns[i]))
	}
	for i := range columns {
		columns[i] = append(columns[i], make([]*analysis.Flow, longest-len(columns[i]))...)
	}
	align(columns[0], columns[len(columns)-1])

	for n := range longest {
		var flows []*analysis.Flow
		for _, column := range columns {
			flows = append(flows, column[n])
		}
		figures := draw(flows)
		cards := make([]card, len(flows))
		for i, f := range flows {
			if f != nil {
				cards[i] = card{f, rows(f), figures[i]}
			}
		}
		s.Rows = append(s.Rows, cards)
	}
	return s
}

// align puts flows with the same SSRC opposite each other. The rest stay in order of size.
func align(left, right []*analysis.Flow) {
	same := func(a, b *analysis.Flow) bool { return a != nil && b != nil && a.SSRC == b.SSRC }
	for i, f := range left {
		if j := slices.IndexFunc(right, func(g *analysis.Flow) bool { return same(f, g) }); j >= 0 && !same(f, right[i]) {
			right[i], right[j] = right[j], right[i]
		}
	}
}
