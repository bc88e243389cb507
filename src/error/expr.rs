use serde::{Deserialize, Serialize};

/// Why a formula cannot be traced or compiled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum ExprError {
    /// A scalar was used outside the closure, or the thread, that it belongs to.
    #[error(
        "the formula uses a value from another formula or another thread; \
         compute it inside this closure"
    )]
    ForeignScalar,
    /// A value was carried out of the closure given to [`derivative`](crate::expr::derivative),
    /// or to a function of eigenvalues.
    #[error(
        "a value computed from the argument of the closure of `derivative`, `of_eigenvalues` or \
         `of_principal_stretches` is used outside that closure"
    )]
    EscapedVariable,
    /// A function of eigenvalues or principal stretches was differentiated three times.
    #[error(
        "the formula needs a third derivative of a function of eigenvalues or principal \
         stretches, which has only two; an energy cannot contain the `derivative` of one"
    )]
    ThirdDerivative,
    /// A derivative was asked for with respect to a constant or an intermediate value.
    #[error("cannot differentiate with respect to variable {position}, which is not an input")]
    #[doc(hidden)]
    NotAnInput {
        /// Its place in the list of variables.
        position: usize,
    },
    /// A direction does not have one component for each variable.
    #[error("a direction has {components} components for {variables} variables")]
    #[doc(hidden)]
    DirectionLength {
        /// The length of the direction.
        components: usize,
        /// The length it should have.
        variables: usize,
    },
    /// The formula reads an input that will not be supplied.
    #[error("the formula reads input {input}, but there are only {inputs}")]
    #[doc(hidden)]
    InputOutOfRange {
        /// The index that it reads.
        input: usize,
        /// How many are supplied.
        inputs: usize,
    },
    /// The formula has more values in use at once than a tape can address.
    #[error("the formula needs more than {limit} values at once")]
    TooLarge {
        /// The most that a tape can hold.
        limit: usize,
    },
}
