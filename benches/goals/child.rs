//! Runs a program and measures it. Linux only, since it reads `/proc`.

use std::ffi::OsStr;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use crate::Result;

pub type Environment = Vec<(&'static str, String)>;

pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

/// It sees nothing of our environment, and is killed when this is dropped.
pub struct Running(pub Child);

impl Running {
    pub fn start(program: impl AsRef<OsStr>, args: &[String], env: &Environment, errors: Stdio) -> Result<Self> {
        Self::writing(program, args, env, Stdio::null(), errors)
    }

    pub fn writing(
        program: impl AsRef<OsStr>,
        args: &[String],
        env: &Environment,
        out: Stdio,
        errors: Stdio,
    ) -> Result<Self> {
        let mut command = Command::new(program);
        // What a command writes, or looks for beside it, is then no file of the project's.
        if let Some((_, directory)) = env.iter().find(|(name, _)| *name == "PWD") {
            command.current_dir(directory);
        }
        command.args(args).env_clear().envs(env.iter().cloned());
        Ok(Self(command.stdin(Stdio::null()).stdout(out).stderr(errors).spawn()?))
    }

    pub fn peak_mib(&self) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).ok()?;
        Some(status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        cpu_seconds(&self.0.id().to_string(), 11)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _may_have_ended = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub fn own_cpu_seconds() -> Result<f64> {
    cpu_seconds("self", 11)
}

/// Of all children that have been waited for.
fn children_cpu_seconds() -> Result<f64> {
    cpu_seconds("self", 13)
}

/// User and system time, which are the field at `index` after the process's name and the next.
fn cpu_seconds(process: &str, index: usize) -> Result<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat"))?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    Ok(fields.skip(index).take(2).map(str::parse::<f64>).sum::<std::result::Result<f64, _>>()? / 100.0)
}

pub async fn measure(program: impl AsRef<OsStr>, args: &[String], env: &Environment) -> Result<Cost> {
    measure_into(program, args, env, Stdio::null()).await
}

/// The same, with what it has printed.
pub async fn measure_output(program: impl AsRef<OsStr>, args: &[String], env: &Environment) -> Result<(Cost, String)> {
    let out = tempfile::NamedTempFile::new()?;
    let cost = measure_into(program, args, env, out.reopen()?.into()).await?;
    Ok((cost, std::fs::read_to_string(out)?))
}

pub async fn measure_into(program: impl AsRef<OsStr>, args: &[String], env: &Environment, out: Stdio) -> Result<Cost> {
    let (cost, status) = to_its_end(|| Running::writing(&program, args, env, out, Stdio::inherit())).await?;
    if status.success() { Ok(cost) } else { Err(format!("{} ended with {status}", program.as_ref().display()).into()) }
}

pub async fn to_its_end(start: impl FnOnce() -> Result<Running>) -> Result<(Cost, ExitStatus)> {
    let (started, cpu, mut peak_mib) = (Instant::now(), children_cpu_seconds()?, 0.0);
    let mut child = start()?;
    let status = loop {
        peak_mib = child.peak_mib().unwrap_or(peak_mib);
        match child.0.try_wait()? {
            None => tokio::time::sleep(Duration::from_millis(5)).await,
            Some(status) => break status,
        }
    };
    Ok((
        Cost { seconds: started.elapsed().as_secs_f64(), cpu_seconds: children_cpu_seconds()? - cpu, peak_mib },
        status,
    ))
}

pub fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(Into::into).collect()
}
