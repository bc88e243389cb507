//! The record of where a run is on its load paths.

use super::reader::Record;
use super::writer::Bytes;
use crate::Result;
use crate::solve::progress::Progress;

pub(super) fn encode(progress: &Progress) -> Bytes {
    // In full, so that a new field cannot be forgotten.
    let Progress {
        calls,
        failed_calls,
        calls_to_repeat: _,
        settings: _,
        leg,
        planned,
        part,
        size,
        calm,
        number,
        start_time,
        time,
        energy,
        start,
        origin,
    } = progress;
    Bytes::default()
        .list(calls, |bytes, &call| bytes.integer(call))
        .list(failed_calls, |bytes, &call| bytes.integer(call))
        .integer(*leg)
        .integer(*planned)
        .number(*part)
        .number(*size)
        .integer(*calm)
        .integer(*number)
        .number(*start_time)
        .number(*time)
        .number(*energy)
        .list(start, |bytes, &value| bytes.number(value))
        .list(origin, |bytes, &value| bytes.number(value))
}

pub(super) fn decode(record: &mut Record<'_, '_>, parameter_count: usize) -> Result<Progress> {
    let progress = Progress {
        calls: record.list(Record::integer)?,
        failed_calls: record.list(Record::integer)?,
        calls_to_repeat: 0,
        settings: 0,
        leg: record.integer()?,
        planned: record.integer()?,
        part: record.number()?,
        size: record.number()?,
        calm: record.integer()?,
        number: record.integer()?,
        start_time: record.number()?,
        time: record.number()?,
        energy: record.number()?,
        start: record.list(Record::number)?,
        origin: record.list(Record::number)?,
    };
    if !is_possible(&progress, parameter_count) {
        return Err(record.malformed("describes no point of a load path"));
    }
    Ok(progress)
}

pub(super) fn decode_parameters(record: &mut Record<'_, '_>, count: usize) -> Result<Vec<f64>> {
    let values = record.list(Record::number)?;
    if !are_parameters(&values, count) {
        return Err(record.malformed("has no finite value for each parameter"));
    }
    Ok(values)
}

fn are_parameters(values: &[f64], count: usize) -> bool {
    values.len() == count && values.iter().all(|value| value.is_finite())
}

fn is_possible(progress: &Progress, parameter_count: usize) -> bool {
    let is_on_a_leg = are_parameters(&progress.start, parameter_count)
        && are_parameters(&progress.origin, parameter_count)
        && (0.0..1.0).contains(&progress.part)
        && (f64::EPSILON..=1.0).contains(&progress.size)
        && progress.number.max(progress.calm) < u64::MAX / 2;
    (progress.time + progress.start_time).is_finite() && (progress.calls.is_empty() || is_on_a_leg)
}
