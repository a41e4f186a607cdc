package report

import (
	_ "embed"
	"html/template"
	"io"
	"slices"

	"evenflow/internal/analysis"
	"evenflow/internal/words"
)

//go:embed report.html
var pageText string

// section is one input, or two side by side.
type section struct {
	Inputs []input
	Rows   [][]card
	// Others are the flows that have no card.
	Others []card
	More   string
}

type input struct {
	*analysis.Result
	Role, Overview string
}

// card shows one flow. It has none if the flow opposite has no counterpart.
type card struct {
	*analysis.Flow
	Role, Brief string
	Rows        []row
	Errors      []row
	Figures     []figure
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
	return page.Execute(w, map[string]any{"Sections": sections, "JitterNote": jitterNote, "HasJitter": slices.ContainsFunc(results, hasJitter)})
}

func newSection(results []*analysis.Result) (s section) {
	roles, all := []string{""}, slices.Collect(slices.Chunk(results[0].Main(), 1))
	if len(results) == 2 {
		roles, all = []string{"Before", "After"}, pair(results[0].Main(), results[1].Main())
	}
	for i, r := range results {
		s.Inputs = append(s.Inputs, input{r, roles[i], overview(r)})
	}
	shown, rest := mostTelling(all, func(flows []*analysis.Flow) bool {
		return slices.ContainsFunc(flows, func(f *analysis.Flow) bool { return f != nil && f.IsFaulty() })
	})
	for _, flows := range shown {
		figures, cards := draw(flows), make([]card, len(flows))
		for i, f := range flows {
			if cards[i].Role = roles[i]; f != nil {
				cards[i] = card{Flow: f, Role: roles[i], Rows: rows(f), Errors: errorRows(f), Figures: figures[i]}
			}
		}
		s.Rows = append(s.Rows, cards)
	}
	for _, flows := range rest {
		for i, f := range flows {
			if f != nil {
				s.Others = append(s.Others, card{Flow: f, Role: roles[i], Brief: brief(f)})
			}
		}
	}
	if more := len(s.Others) - mostListed; more > 0 {
		s.Others, s.More = s.Others[:mostListed], words.Count(more, "more flow")
	}
	return s
}

// pair puts each flow beside its counterpart, or beside nil. It goes by addresses and SSRCs, the closest matches first.
// A relay may change all of those, so if just one is left on each side, those two are a pair.
func pair(before, after []*analysis.Flow) (pairs [][]*analysis.Flow) {
	type flow = analysis.Flow
	sameTo := func(a, b *flow) bool { return a.To != nil && b.To != nil && *a.To == *b.To }
	sameEnds := func(a, b *flow) bool { return sameTo(a, b) && *a.From == *b.From }
	sameSSRC := func(a, b *flow) bool { return a.SSRC == b.SSRC } // never, if it is unknown
	for _, f := range before {
		pairs = append(pairs, []*flow{f, nil})
	}
	unpaired := len(before)
	for _, matches := range []func(a, b *flow) bool{
		func(a, b *flow) bool { return sameEnds(a, b) && sameSSRC(a, b) },
		func(a, b *flow) bool { return sameTo(a, b) && sameSSRC(a, b) },
		sameSSRC, sameEnds, sameTo,
		func(*flow, *flow) bool { return unpaired == 1 && len(after) == 1 },
	} {
		for _, p := range pairs {
			if p[1] != nil {
				continue
			}
			if i := slices.IndexFunc(after, func(f *flow) bool { return matches(p[0], f) }); i >= 0 {
				p[1], unpaired = after[i], unpaired-1
				after = slices.Delete(after, i, i+1)
			}
		}
	}
	for _, f := range after {
		pairs = append(pairs, []*flow{nil, f})
	}
	return pairs
}
