// Sets the data of `layout.outline`. Strings are only ever shown, never evaluated.
#let report = json(bytes(sys.inputs.report))
#let (muted, blue, red) = (rgb("#57606a"), rgb("#0072b2"), rgb("#b34700"))
#let callouts = (
  helped: (blue, rgb("#eaf3f9")),
  harmed: (red, rgb("#fcf0e6")),
  mixed: (red, rgb("#fcf0e6")),
  missed: (red, rgb("#fcf0e6")),
  warning: (red, rgb("#fcf0e6")),
  inconclusive: (muted, rgb("#f4f5f7")),
)

#set document(title: report.title)
#set text(font: ("Libertinus Serif", "DejaVu Sans"), size: 10pt, lang: "en", region: "gb")
#set page(
  paper: "a4",
  margin: (x: 18mm, top: 22mm, bottom: 20mm),
  header: if report.notice != none {
    block(width: 100%, fill: rgb("#f0e442"), inset: 5pt, strong(report.notice))
  },
  footer: context text(8pt, muted)[#report.footer #h(1fr) #counter(page).display("1 / 1", both: true)],
)
#show heading: set block(above: 1.6em, below: 0.8em)
#show heading: set text(12.5pt)

#let captioned(item) = text(8.5pt)[#strong(item.label) #item.caption]

#let show-paragraph(item) = if item.tone in callouts {
  let (edge, fill) = callouts.at(item.tone)
  let size = if item.tone == "warning" { 10pt } else { 11.5pt }
  block(width: 100%, fill: fill, stroke: (left: 3pt + edge), inset: 8pt, text(size, item.text))
} else if item.tone == "note" {
  block(text(9pt, muted, item.text))
} else {
  par(justify: true, item.text)
}

#let show-table(item) = block(above: 1.4em, below: 1.4em, breakable: item.rows.len() > 14 or true not in item.numeric, {
  let crowded = item.header.len() > 5
  let show-cell((value, interval, mark)) = {
    value
    if mark != "" { super(typographic: false, size: 0.8em, text(muted, mark)) }
    if interval != "" {
      if crowded { linebreak() } else { " " }
      box(text(0.92em, muted, interval))
    }
  }
  block(sticky: true, below: 0.7em, captioned(item))
  set text(8.5pt, number-width: "tabular")
  // Let a long name without spaces wrap inside its cell.
  show regex("\S{28,}"): word => word.text.clusters().map(box).join()
  let rest = item.header.len() - 1
  table(
    columns: if true not in item.numeric {
      (if rest == 1 { auto } else { 1fr },) + (1fr,) * rest
    } else if rest < 4 {
      (1.4fr,) + (1fr,) * rest
    } else {
      (1fr,) + (auto,) * rest
    },
    align: (x, y) => (if item.numeric.at(x) { right } else { left }) + (if y == 0 { bottom } else { top }),
    inset: (x: 5pt, y: 3.5pt),
    stroke: (x, y) => (top: if y == 0 { 0.8pt } else if y > 1 { 0.3pt + luma(225) }),
    table.header(..item.header.map(strong), table.hline(stroke: 0.5pt)),
    ..item.rows.map(row => row.map(cell => table.cell(breakable: false, show-cell(cell)))).flatten(),
    table.hline(stroke: 0.8pt),
  )
  if item.note != "" { block(above: 0.7em, text(8pt, muted, item.note)) }
})

#let show-gallery(item) = for row in item.charts.chunks(item.per_row) {
  block(above: 1.4em, below: 1.4em, breakable: false, grid(
    columns: (1fr,) * item.per_row,
    column-gutter: 5mm,
    ..row.map(chart => {
      image(bytes(report.figures.at(chart.name)), format: "svg", width: 100%, alt: chart.caption)
      block(above: 0.5em, captioned(chart))
    }),
  ))
}

#block(below: 0.8em, text(19pt, weight: "bold", report.title))
#text(muted, report.subtitle)

#for section in report.sections {
  heading(section.title)
  for item in section.blocks {
    (paragraph: show-paragraph, table: show-table, gallery: show-gallery).at(item.kind)(item)
  }
}
