//! Curves in an SVG file.

use std::io;
use std::ops::Range;
use std::path::Path;

use halofem::Result;
use halofem::comm::Comm;
use plotters::coord::Shift;
use plotters::element::DashedPathElement;
use plotters::prelude::*;

use super::with_file;

/// In pixels. The panels of a row share its width.
const WIDTH: u32 = 960;
const HEIGHT: u32 = 450;
const FONT: &str = "sans-serif";

/// Okabe and Ito's, which readers with any colour vision can tell apart.
const COLOURS: [RGBColor; 4] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
];

/// One pair of axes, which take in the origin and all its curves.
pub struct Panel {
    pub title: String,
    axes: [String; 2],
    curves: Vec<Curve>,
}

struct Curve {
    label: String,
    points: Vec<(f64, f64)>,
    is_reference: bool,
}

impl Panel {
    pub fn new(title: &str, x_label: &str, y_label: &str) -> Self {
        Self {
            title: title.into(),
            axes: [x_label.into(), y_label.into()],
            curves: Vec::new(),
        }
    }

    /// Adds results, as joined dots.
    pub fn computed(&mut self, label: &str, points: impl IntoIterator<Item = [f64; 2]>) {
        self.add(label, points, false);
    }

    /// Adds what they should be, as a dashed line.
    pub fn reference(&mut self, label: &str, points: impl IntoIterator<Item = [f64; 2]>) {
        self.add(label, points, true);
    }

    fn add(&mut self, label: &str, points: impl IntoIterator<Item = [f64; 2]>, is_reference: bool) {
        let (label, points) = (label.into(), points.into_iter().map(Into::into).collect());
        self.curves.push(Curve {
            label,
            points,
            is_reference,
        });
    }

    fn range(&self, coordinate: impl Fn(&(f64, f64)) -> f64) -> Range<f64> {
        let values = self
            .curves
            .iter()
            .flat_map(|curve| &curve.points)
            .map(coordinate);
        let (low, high) = values.fold((0.0, f64::MIN_POSITIVE), |(low, high), value| {
            (value.min(low), value.max(high))
        });
        1.05 * low..1.05 * high
    }

    fn draw(&self, area: &DrawingArea<SVGBackend, Shift>) -> DrawResult<(), SVGBackend<'static>> {
        let mut chart = ChartBuilder::on(area)
            .caption(&self.title, (FONT, 18))
            .margin(10)
            .x_label_area_size(40)
            .y_label_area_size(64)
            .build_cartesian_2d(self.range(|point| point.0), self.range(|point| point.1))?;
        let short = |value: &f64| super::short(*value);
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .x_labels(8)
            .x_label_formatter(&short)
            .y_label_formatter(&short)
            .x_desc(&self.axes[0])
            .y_desc(&self.axes[1])
            .label_style((FONT, 15))
            .draw()?;
        for (curve, colour) in self.curves.iter().zip(COLOURS.iter().cycle()) {
            let (points, style) = (
                curve.points.iter().copied(),
                colour.filled().stroke_width(2),
            );
            let sample = |(x, y)| [(x, y), (x + 22, y)];
            let series = match curve.is_reference {
                true => chart
                    .draw_series(DashedLineSeries::new(points, 8, 6, style))?
                    .legend(move |at| DashedPathElement::new(sample(at), 8, 6, style)),
                false => chart
                    .draw_series(LineSeries::new(points, style).point_size(3))?
                    .legend(move |at| PathElement::new(sample(at), style)),
            };
            series.label(&curve.label);
        }
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::LowerMiddle)
            .label_font((FONT, 15))
            .draw()
    }
}

/// Collective.
pub fn check_writable(world: &Comm, path: &Path) -> Result<()> {
    with_file(world, path, || {
        if !path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("svg"))
        {
            return Err(io::Error::other("a plot's name must end in .svg"));
        }
        let folder = std::path::absolute(path)?.with_file_name("");
        tempfile::tempfile_in(folder).map(drop)
    })
}

/// Writes rank 0's panels side by side. Collective.
pub fn write(world: &Comm, path: &Path, panels: &[Panel]) -> Result<()> {
    with_file(world, path, || {
        std::fs::write(path, svg(panels).map_err(io::Error::other)?)
    })
}

fn svg(panels: &[Panel]) -> DrawResult<String, SVGBackend<'static>> {
    let mut text = String::new();
    {
        let page = SVGBackend::with_string(&mut text, (WIDTH, HEIGHT)).into_drawing_area();
        page.fill(&WHITE)?;
        for (panel, area) in panels.iter().zip(page.split_evenly((1, panels.len()))) {
            panel.draw(&area)?;
        }
        page.present()?;
    }
    Ok(text)
}
