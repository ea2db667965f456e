pub fn run(_args: &[String]) {}
