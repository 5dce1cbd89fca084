// Sets the data of `layout.outline`. Strings are only ever shown, never evaluated.
#let data = json(bytes(sys.inputs.document))
#let (muted, blue, red) = (rgb("#57606a"), rgb("#0072b2"), rgb("#b34700"))
#let callouts = (
  good: (blue, rgb("#eaf3f9")),
  bad: (red, rgb("#fcf0e6")),
  warning: (red, rgb("#fcf0e6")),
  neutral: (muted, rgb("#f4f5f7")),
)

#set document(title: data.title)
#set text(font: ("Libertinus Serif", "DejaVu Sans"), size: 10pt, lang: "en", region: "gb")
#set page(
  paper: "a4",
  margin: (x: 18mm, top: 22mm, bottom: 20mm),
  header: if data.notice != none {
    block(width: 100%, fill: rgb("#f0e442"), inset: 5pt, strong(data.notice))
  },
  footer: context text(8pt, muted)[#data.footer #h(1fr) #counter(page).display("1 / 1", both: true)],
)
#show heading: set block(above: 1.6em, below: 0.8em)
#show heading.where(level: 1): set text(12.5pt)
#show heading.where(level: 2): set text(10.5pt)

#let captioned(item) = text(8.5pt)[#strong(item.label) #item.caption]

#let in-tone(tone, body) = if tone in callouts {
  let (edge, fill) = callouts.at(tone)
  let size = if tone == "warning" { 10pt } else { 11.5pt }
  block(width: 100%, fill: fill, stroke: (left: 3pt + edge), inset: 8pt, text(size, body))
} else if tone == "note" {
  block(text(9pt, muted, body))
} else {
  set par(justify: true)
  body
  parbreak()
}

#let show-heading(item) = heading(level: 2, item.text)

#let show-paragraph(item) = in-tone(item.tone, item.text)

#let show-bullets(item) = in-tone(item.tone, {
  if item.lead != "" { strong(item.lead) }
  list(..item.items)
})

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
      image(bytes(data.figures.at(chart.name)), format: "svg", width: 100%, alt: chart.caption)
      block(above: 0.5em, captioned(chart))
    }),
  ))
}

// Only text reaches this template, so each PNG comes as a data URI, which an SVG can hold.
#let show-pictures(item) = grid(
  columns: (1fr,) * 8,
  gutter: 1mm,
  ..item.sources.map(source => image(
    bytes("<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 1 1'><image width='1' height='1' href='" + source + "'/></svg>"),
    format: "svg",
    width: 100%,
    alt: item.subject,
  )),
)

#let writers = (
  heading: show-heading,
  paragraph: show-paragraph,
  bullets: show-bullets,
  table: show-table,
  gallery: show-gallery,
  pictures: show-pictures,
)

#block(below: 0.8em, text(19pt, weight: "bold", data.title))
#text(muted, data.subtitle)

#for section in data.sections {
  if section.starts_page { pagebreak(weak: true) }
  heading(section.title)
  for item in section.blocks {
    writers.at(item.kind)(item)
  }
}
