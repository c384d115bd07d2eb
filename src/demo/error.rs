//! Why the demo could not go on.

#[derive(Debug, thiserror::Error)]
pub enum DemoError {
    #[error("cannot run the demo: {0}: it needs to listen on 127.0.0.1, and somewhere to print")]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Setting(#[from] crate::domain::BadInput),
    #[error(transparent)]
    Function(#[from] crate::lambda::FunctionError),
    #[error("the demo went wrong: {0}: please report this as a bug")]
    Wrong(String),
}
