# Shared by the reference scripts. A case is described once, in glmlogit's terms, and the R fit is
# built from that description, so the stored call and the stored answer cannot drift apart.

options(warn = 2) # A warning from a fitter means that its answer is no reference.
suppressPackageStartupMessages({
  library(splines)
  library(survival)
})

# ---- Cases ----

# `...` are the options of the Python model. `derive` must be valid in both R and pandas.eval.
new_case <- function(name, data, model, formula, ..., fit = list(), derive = list()) {
  list(name = name, data = data, model = model, formula = formula,
       options = list(...), fit = fit, derive = derive)
}

with_answers <- function(case, ...) {
  case$expect <- c(...)
  case
}

write_cases <- function(stem, packages, cases) {
  stopifnot(!anyDuplicated(vapply(cases, `[[`, "", "name")))
  to_json <- function(x) jsonlite::toJSON(x, auto_unbox = TRUE, digits = I(17), na = "null")
  lines <- vapply(cases, function(case) {
    if (!length(case$derive)) case$derive <- NULL
    for (key in c("options", "fit")) {
      if (!length(case[[key]])) case[[key]] <- setNames(list(), character())
    }
    to_json(case)
  }, "")
  versions <- c(R = as.character(getRversion()),
                sapply(packages, function(package) packageDescription(package)$Version))
  writeLines(
    c(sprintf('{"versions":%s,"cases":[', to_json(as.list(versions))),
      paste(lines, collapse = ",\n"), "]}"),
    file.path("tests", "reference", paste0(stem, ".json"))
  )
}

assert_close <- function(actual, wanted, tolerance) {
  gap <- max(abs(unlist(actual) - unlist(wanted)))
  if (!isTRUE(gap < tolerance)) stop("cross-check is off by ", format(gap))
}

BIRTHWT_MODEL <- "low ~ age + lwt + C(race) + smoke + ht + ui"
BIRTHWT_BANDS <- list(band = "1 * (bwt >= 2500) + 1 * (bwt >= 3200)")
HOUSING_ORDER <- c("Low", "Medium", "High")
HOUSING_REFERENCE <- list(Infl = "Low", Type = "Tower", Cont = "Low")

housing_ordinal <- function(name, ...) {
  new_case(name, "housing", "ologit", "Sat ~ Infl + Type + Cont", order = HOUSING_ORDER,
           reference = HOUSING_REFERENCE, freq_weights = "Freq", ...)
}

# ---- From a case to R's inputs ----

by_code_point <- function(column, first = NULL) {
  levels <- as.character(sort(unique(column), method = "radix"))
  factor(column, levels = union(first, levels))
}

# Returns the data, R's formula, and the arrays that every fitter takes.
prepare <- function(case) {
  option <- function(key) case$options[[key]]
  data <- read.csv(file.path("datasets", paste0(case$data, ".csv")))
  for (name in names(case$derive)) data[[name]] <- eval(str2lang(case$derive[[name]]), data)
  column <- function(key, default) {
    if (is.null(option(key))) rep(default, nrow(data)) else data[[option(key)]]
  }

  formula <- as.formula(gsub("\\bC\\((\\w+)\\)", "\\1", case$formula), env = globalenv())
  response <- all.vars(formula)[1]
  predictors <- all.vars(formula)[-1]
  wrapped <- Filter(function(v) grepl(sprintf("C(%s)", v), case$formula, fixed = TRUE), predictors)
  for (name in predictors) {
    if (is.character(data[[name]]) || name %in% wrapped) {
      data[[name]] <- by_code_point(data[[name]], option("reference")[[name]])
    }
  }

  y <- data[[response]]
  data[[response]] <- if (case$model %in% c("mnlogit", "ologit")) {
    by_code_point(y, c(option("baseline"), option("order")))
  } else if (is.null(option("event"))) {
    y / column("trials", 1)
  } else {
    as.numeric(y == option("event"))
  }

  x <- model.matrix(formula, data)
  labels <- attr(terms(formula), "term.labels")
  problem <- list(
    model = case$model, data = data, formula = formula, wrapped = wrapped, y = data[[response]],
    weights = column("freq_weights", 1) * column("trials", 1), offset = column("offset", 0),
    groups = column("groups", 1),
    cluster = if (length(option("cluster")) == 1) column("cluster")
  )
  problem$term <- c("Intercept", python_names(labels, problem))[attr(x, "assign") + 1]
  colnames(x) <- python_names(colnames(x), problem)
  problem$x <- x
  if (case$model %in% c("ologit", "clogit")) keep_columns(problem, -1) else problem
}

keep_columns <- function(problem, which) {
  problem$x <- problem$x[, which, drop = FALSE]
  problem$term <- problem$term[which]
  problem
}

# Translates R's names for columns or terms. R orders an interaction's factors by first appearance
# in the whole formula, so the cases write their interactions in that order.
python_names <- function(names, problem) {
  table <- c("(Intercept)" = "Intercept")
  # Without an intercept the first factor gets a column per level, which formulaic does not mark T.
  mark <- if (attr(terms(problem$formula), "intercept") == 1) "T." else ""
  for (name in all.vars(problem$formula)[-1]) {
    levels <- levels(problem$data[[name]])
    if (is.null(levels)) next
    shown <- if (name %in% problem$wrapped) sprintf("C(%s)", name) else name
    table[c(name, paste0(name, levels))] <- c(shown, sprintf("%s[%s%s]", shown, mark, levels))
    mark <- "T."
  }
  vapply(strsplit(names, ":", fixed = TRUE), function(parts) {
    powers <- gsub("^", " ** ", parts, fixed = TRUE)
    paste(ifelse(parts %in% names(table), table[parts], powers), collapse = ":")
  }, "")
}

# ---- Tightly converged fits ----

TIGHT_GLM <- glm.control(epsilon = 1e-14, maxit = 200)

# glm's covariance uses the weights from before its last step, hence the second fit.
tight_glm <- function(formula, data, ..., fitter = glm, family = binomial(), control = TIGHT_GLM) {
  arguments <- list(formula, data = data, family = family, control = control, ...)
  first <- do.call(fitter, arguments)
  do.call(fitter, c(arguments, list(start = coef(first))))
}

formula_glm <- function(problem, ...) {
  tight_glm(problem$formula, problem$data, weights = problem$weights, offset = problem$offset, ...)
}

fitted_model <- function(object, names, params, covariance, llf) {
  dimnames(covariance) <- list(names, names)
  list(object = object, params = setNames(as.vector(params), names), covariance = covariance,
       llf = as.numeric(llf))
}

fit_logit <- function(problem) {
  formula <- if (ncol(problem$x)) y ~ 0 + x else y ~ 0
  fit <- tight_glm(formula, problem[c("y", "x")], weights = problem$weights,
                   offset = problem$offset)
  fitted_model(fit, colnames(problem$x), coef(fit), vcov(fit), logLik(fit))
}

# multinom's BFGS stalls about 1e-6 from the optimum. Each restart therefore begins one Newton
# step further on, until the gradient vanishes.
fit_mnlogit <- function(problem) {
  x <- problem$x
  y <- problem$y
  weights <- problem$weights
  start <- matrix(0, ncol(x), nlevels(y) - 1)
  for (restart in 1:10) {
    # nnet's weights: a fixed bias and the coefficients for each class, the baseline first.
    fit <- nnet::multinom(y ~ 0 + x, weights = weights, Wts = c(rbind(0, cbind(0, start))),
                          Hess = TRUE, trace = FALSE, reltol = 1e-16, abstol = 0,
                          maxit = if (restart == 1) 5000 else 0)
    params <- t(coef(fit))
    gradient <- c(crossprod(x, weights * (nnet::class.ind(y) - fitted(fit)))[, -1])
    if (max(abs(gradient)) < 1e-9) {
      names <- paste0(rep(levels(y)[-1], each = ncol(x)), ":", colnames(x))
      return(fitted_model(fit, names, params, solve(fit$Hessian), logLik(fit)))
    }
    start <- params + solve(fit$Hessian, gradient)
  }
  stop("multinom did not converge")
}

# `nominal` is a matrix of columns that get a coefficient for each cutpoint.
fit_ologit <- function(problem, nominal = NULL) {
  data <- c(problem[c("y", "x")], list(shift = problem$offset, free = nominal))
  arguments <- list(
    if (ncol(problem$x)) y ~ x + offset(shift) else y ~ 1 + offset(shift),
    data = list2env(data), weights = problem$weights,
    control = ordinal::clm.control(gradTol = 1e-9, relTol = 1e-9, convergence = "silent")
  )
  if (!is.null(nominal)) arguments$nominal <- ~free
  fit <- do.call(ordinal::clm, arguments)
  assert_close(vcov(fit) %*% fit$gradient, 0, 1e-9)
  fitted_model(fit, c(names(fit$alpha), colnames(problem$x)), coef(fit), vcov(fit), logLik(fit))
}

TIGHT_COX <- coxph.control(eps = 1e-13, toler.chol = 1e-15, iter.max = 200)

fit_clogit <- function(problem) {
  x <- problem$x
  y <- problem$y
  groups <- problem$groups
  shift <- problem$offset
  params <- numeric(ncol(x))
  for (pass in 1:2) {
    fit <- clogit(y ~ x + offset(shift) + strata(groups), method = "exact", init = params,
                  control = TIGHT_COX)
    params <- coef(fit)
  }
  fitted_model(fit, colnames(x), params, vcov(fit), fit$loglik[2])
}

fit_model <- function(problem) match.fun(paste0("fit_", problem$model))(problem)

estimates <- function(fit, covariance = fit$covariance) {
  list(params = as.list(fit$params),
       bse = as.list(setNames(sqrt(diag(covariance)), names(fit$params))))
}

chi_square_test <- function(statistic, df) {
  unname(c(statistic, df, pchisq(statistic, df, lower.tail = FALSE)))
}
