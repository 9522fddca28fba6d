# Firth's penalised likelihood by logistf: writes firth.json. logistf's standard errors come from
# an augmented data set and are not stored; firth_brglm2.R has the ones that invert X'WX.
source("tests/reference/common.R")
source("tests/reference/firth_cases.R")

CONTROL <- logistf::logistf.control(maxit = 5000, lconv = 1e-11, gconv = 1e-9, xconv = 1e-11)
PROFILE_CONTROL <- logistf::logistpl.control(maxit = 5000, lconv = 1e-11, xconv = 1e-11)

# FLIC: the maximum-likelihood intercept with Firth's slopes held fixed. Computed here because
# logistf::flic counts an offset twice; the two are compared when there is no offset.
flic_intercept <- function(problem, fit) {
  plain <- all(problem$offset == 0)
  problem$offset <- problem$offset + drop(problem$x[, -1] %*% coef(fit)[-1])
  intercept <- fit_logit(keep_columns(problem, 1))$params[[1]]
  if (plain) assert_close(intercept, coef(logistf::flic(fit))[1], 1e-6)
  intercept
}

answer <- function(case) {
  problem <- prepare(case)
  fit <- do.call(logistf::logistf, list(
    problem$formula, data = problem$data, weights = problem$weights, offset = problem$offset,
    control = CONTROL, plcontrol = PROFILE_CONTROL
  ))
  named <- function(values) setNames(as.list(values), colnames(problem$x))
  # Each term's coefficients are set to zero under the full model's penalty.
  tests <- sapply(setdiff(problem$term, "Intercept"), simplify = FALSE, function(term) {
    test <- do.call(logistf::logistftest, list(fit, test = which(problem$term == term)))
    chi_square_test(2 * (test$loglik[["full"]] - test$loglik[["null"]]), test$df)
  })
  with_answers(case, list(
    params = named(coef(fit)),
    profile = named(Map(c, unname(fit$ci.lower), unname(fit$ci.upper))),
    pvalues = named(fit$prob),
    penalized_llf = fit$loglik[["full"]],
    anova = tests,
    flic_intercept = flic_intercept(problem, fit)
  ))
}

write_cases("firth", "logistf", lapply(FIRTH_CASES, answer))
