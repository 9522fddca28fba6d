# Firth's estimates and their standard errors by brglm2: writes firth_brglm2.json.
source("tests/reference/common.R")
source("tests/reference/firth_cases.R")

answer <- function(case) {
  problem <- prepare(case)
  fit <- formula_glm(problem, method = brglm2::brglmFit,
                     control = list(type = "AS_mean", epsilon = 1e-12, maxit = 1000))
  stopifnot(fit$converged)
  with_answers(case, estimates(fitted_model(fit, colnames(problem$x), coef(fit), vcov(fit), NA)))
}

esoph <- firth_case("trials", "esoph", "ncases ~ agegp + alcgp + tobgp", trials = "n",
                    derive = list(n = "ncases + ncontrols"))

write_cases("firth_brglm2", "brglm2", lapply(c(FIRTH_CASES, list(esoph)), answer))
