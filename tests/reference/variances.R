# Surveys, bias-reduced and two-way clusters, and counts: writes variances.json.

source("tests/reference/common.R")

# ---- Survey designs ----

survey_design <- function(case, problem) {
  column <- function(key) if (!is.null(case$options[[key]])) reformulate(case$options[[key]])
  lonely <- if (is.null(case$options$lonely)) "fail" else "adjust"
  options(survey.lonely.psu = lonely)
  design <- survey::svydesign(
    ids = if (is.null(column("cluster"))) ~1 else column("cluster"), strata = column("strata"),
    weights = column("sampling_weights"), fpc = column("fpc"), nest = TRUE, data = problem$data
  )
  if (is.null(case$options$subset)) return(design)
  do.call(subset, list(design, as.name(case$options$subset)))
}

# In a domain, survey takes the variance over all the design's clusters but counts only the
# clusters and strata with rows in the domain for the degrees of freedom.
survey_logit <- function(case, design = survey_design(case, problem)) {
  problem <- prepare(case)
  fit <- tight_glm(problem$formula, design, family = quasibinomial(),
                   fitter = function(formula, data, ...) {
                     do.call(survey::svyglm, list(formula, design = data, ...))
                   })
  named <- function(values) setNames(as.list(values), colnames(problem$x))
  df <- survey::degf(design)
  table <- coef(summary(fit, df.resid = df))
  slopes <- coef(fit)[-1]
  count <- length(slopes)
  wald <- drop(slopes %*% solve(vcov(fit)[-1, -1], slopes))
  adjusted <- wald * (df - count + 1) / (df * count)
  with_answers(case, list(
    params = named(table[, 1]), bse = named(table[, 2]), pvalues = named(table[, 4]),
    df_resid = df, conf_int = named(asplit(unname(confint(fit, ddf = df)), 1)),
    all_slopes = c(adjusted, count, df - count + 1,
                   pf(adjusted, count, df - count + 1, lower.tail = FALSE))
  ))
}

# The weights are made by survey and stored with the case, as a published file would have them.
replicate_logit <- function(method, type, case, ..., declared = type) {
  problem <- prepare(case)
  set.seed(1)
  design <- survey::as.svrepdesign(survey_design(case, problem), type = type, ...)
  weights <- weights(design, "analysis")
  if (declared != type) {
    design <- survey::svrepdesign(data = problem$data, repweights = weights, weights = ~pw,
                                  type = declared, mse = TRUE, combined.weights = TRUE)
  }
  case <- survey_logit(case, design)
  names <- paste0("rep", seq_len(ncol(weights)))
  case$name <- paste0("replicate_", method)
  case$columns <- setNames(lapply(seq_along(names), function(k) weights[, k]), names)
  case$options[c("cluster", "strata")] <- NULL
  case$options <- c(case$options, list(replicate_weights = names, replicate_method = method))
  case
}

# svyolr runs BFGS and differences the gradient for its Hessian, so it gets clm's estimate to
# start from and a small step.
survey_ologit <- function(case) {
  problem <- prepare(case)
  problem$weights <- problem$data[[case$options$sampling_weights]]
  exact <- fit_model(problem)
  cuts <- exact$object$alpha
  start <- c(exact$object$beta, cuts[1], log(diff(cuts)))
  fit <- survey::svyolr(problem$formula, survey_design(case, problem), start = start,
                        control = list(reltol = 1e-16, ndeps = rep(1e-6, length(start))))
  assert_close(c(fit$zeta, fit$coefficients), exact$params, 1e-8)
  cuts_first <- c(ncol(problem$x) + seq_along(cuts), seq_len(ncol(problem$x)))
  with_answers(case, estimates(exact, vcov(fit)[cuts_first, cuts_first]),
               list(df_resid = survey::degf(survey_design(case, problem))))
}

schools <- function(name, data, formula = "awards ~ meals + ell + mobility", ...) {
  new_case(name, data, "logit", formula, event = "Yes", sampling_weights = "pw", ...)
}

# Schools dealt into a few strata, each with so many sampling units.
paired <- function(units) {
  strata <- if (units == 2) 7 else 3
  band <- function(column, edges) paste(sprintf("1 * (%s > %g)", column, edges), collapse = " + ")
  schools("", "apistrat", "awards ~ meals + ell", strata = "region", cluster = "unit", derive = list(
    region = band("dnum", round(800 * seq_len(strata - 1) / strata)),
    unit = band("mobility", if (units == 2) 14 else c(9, 13, 16, 21))
  ))
}

survey_cases <- c(
  lapply(FUN = survey_logit, list(
    schools("survey_weights", "apistrat"),
    schools("survey_strata", "apistrat", "awards ~ meals + ell + stype", strata = "stype"),
    schools("survey_cluster", "apiclus1", cluster = "dnum"),
    schools("survey_nested", "apistrat", strata = "stype", cluster = "dnum"),
    schools("survey_fpc", "apistrat", strata = "stype", fpc = "size",
            derive = list(size = "4421 * (stype == 'E') + 755 * (stype == 'H') + 1018 * (stype == 'M')")),
    schools("survey_fraction", "apiclus1", cluster = "dnum", fpc = "share",
            derive = list(share = "0 * meals + 0.4")),
    schools("survey_lonely", "apiclus1", strata = "region", cluster = "dnum", lonely = "center",
            derive = list(region = "1 * (dnum > 200) + 1 * (dnum > 800)")),
    schools("survey_domain_cluster", "apiclus1", cluster = "dnum", subset = "domain",
            derive = list(domain = "stype != 'E'")),
    schools("survey_domain_nested", "apistrat", strata = "stype", cluster = "dnum",
            subset = "domain", derive = list(domain = "meals > 40"))
  )),
  list(
    replicate_logit("jk1", "JK1", schools("", "apiclus1", cluster = "dnum")),
    replicate_logit("jkn", "JKn", paired(5)),
    replicate_logit("brr", "BRR", paired(2)),
    replicate_logit("fay", "Fay", paired(2), fay.rho = 0.3),
    replicate_logit("sdr", "Fay", paired(2), fay.rho = 0.5, declared = "successive-difference"),
    replicate_logit("bootstrap", "subbootstrap", paired(5), replicates = 12)
  ),
  lapply(FUN = survey_ologit, list(
    new_case("survey_ologit_cluster", "apiclus1", "ologit", "stype ~ meals + ell",
             order = c("E", "M", "H"), sampling_weights = "pw", cluster = "dnum"),
    new_case("survey_ologit_strata", "apistrat", "ologit", "band ~ ell + mobility",
             sampling_weights = "pw", strata = "stype",
             derive = list(band = "1 * (meals > 25) + 1 * (meals > 60)"))
  ))
)

# Predictive margins with the sampling of the covariates. svypredmeans leaves out their covariance
# with the coefficients, so each row's influence is written out, and survey sums it.
survey_margins <- function(case) {
  problem <- prepare(case)
  design <- survey_design(case, problem)
  w <- weights(design)
  fit <- tight_glm(problem$formula, transform(problem$data, w = w), family = quasibinomial(),
                   fitter = function(formula, data, ...) glm(formula, data = data, weights = w, ...))
  x <- model.matrix(fit)
  p <- fitted(fit)
  moves <- (x * (problem$y - p)) %*% solve(crossprod(x, x * w * p * (1 - p)))
  at <- function(value) {
    x[, "poor"] <- value
    risk <- plogis(drop(x %*% coef(fit)))
    mean <- weighted.mean(risk, w)
    slope <- colSums(x * w * risk * (1 - risk))
    list(mean = mean, influence = (risk - mean + drop(moves %*% slope)) / sum(w))
  }
  error <- function(influence) as.numeric(survey::SE(survey::svytotal(cbind(influence), design)))
  one <- at(1)
  zero <- at(0)
  with_answers(case, list(margins = list(
    list(variable = "poor", kind = "risk", at = 1, estimate = one$mean, se = error(one$influence)),
    list(variable = "poor", kind = "difference", at = 1, versus = 0, estimate = one$mean - zero$mean,
         se = error(one$influence - zero$influence))
  )))
}

margin_cases <- list(survey_margins(schools(
  "survey_margins", "apistrat", "awards ~ poor + ell + stype", strata = "stype", cluster = "dnum",
  derive = list(poor = "1 * (meals > 50)")
)))

# ---- Clusters ----

plain_glm <- function(problem, family = binomial()) {
  data <- transform(problem$data, n = problem$weights)
  environment(problem$formula) <- environment()
  tight_glm(problem$formula, data, family = family,
            fitter = function(formula, data, ...) {
              do.call(glm, list(formula, data = data, weights = data$n, ...))
            })
}

errors <- function(problem, covariance) as.list(setNames(sqrt(diag(covariance)), colnames(problem$x)))

# The degrees of freedom are Bell and McCaffrey's, which take the rows to be independent.
bias_reduced <- function(case) {
  problem <- prepare(case)
  fit <- plain_glm(problem)
  covariance <- clubSandwich::vcovCR(fit, cluster = problem$cluster, type = "CR2")
  slopes <- clubSandwich::constrain_zero(seq_along(coef(fit))[-1])
  joint <- clubSandwich::Wald_test(fit, slopes, covariance, test = "HTZ")
  with_answers(case, list(cr2 = list(
    bse = errors(problem, covariance), df = clubSandwich::coef_test(fit, covariance)$df,
    df_denominator = joint$df_denom
  )))
}

plain_clusters <- function(case) {
  problem <- prepare(case)
  covariance <- sandwich::vcovCL(plain_glm(problem), problem$data[case$options$cluster],
                                 type = "HC0", cadjust = case$fit$cov_type == "CR1")
  with_answers(case, list(bse = errors(problem, covariance)))
}

visits <- function(name, ...) new_case(name, "bacteria", "logit", "y ~ trt + week", event = "y", ...)

cluster_cases <- c(
  lapply(FUN = bias_reduced, list(
    visits("cr2_bacteria", cluster = "ID"),
    new_case("cr2_districts", "apiclus1", "logit", "awards ~ meals + ell + stype", event = "Yes",
             cluster = "dnum"),
    new_case("cr2_infert", "infert", "logit", "case ~ spontaneous + induced + education",
             cluster = "age")
  )),
  lapply(FUN = plain_clusters, list(
    visits("cr0", cluster = "ID", fit = list(cov_type = "CR0")),
    new_case("two_way", "infert", "logit", "case ~ spontaneous + induced",
             cluster = c("age", "pooled.stratum"), fit = list(cov_type = "CR1")),
    visits("two_way_crossed", cluster = c("ID", "week"), fit = list(cov_type = "CR0"))
  ))
)

# ---- Counts ----

cancers <- function(name, formula, ...) {
  new_case(name, "esoph", "logit", formula, trials = "n", derive = list(n = "ncases + ncontrols"), ...)
}

robust_counts <- function(case) {
  problem <- prepare(case)
  covariance <- sandwich::vcovHC(plain_glm(problem), type = case$fit$cov_type)
  with_answers(case, list(bse = errors(problem, covariance)))
}

# confint() refers the scaled profile to the normal distribution, which disagrees with its F test.
# These limits are where that test gives 0.05.
quasi_counts <- function(case) {
  problem <- prepare(case)
  fit <- plain_glm(problem, quasibinomial())
  named <- function(values) setNames(as.list(values), colnames(problem$x))
  table <- coef(summary(fit))
  tests <- car::Anova(fit, test.statistic = "F")[seq_along(unique(problem$term)[-1]), ]
  cutoff <- summary(fit)$dispersion * qf(0.95, 1, fit$df.residual)
  limit <- function(k, side) {
    excess <- function(value) {
      held <- glm.fit(problem$x[, -k], problem$y, problem$weights, offset = value * problem$x[, k],
                      family = quasibinomial(), control = list(epsilon = 1e-13, maxit = 100))
      held$deviance - deviance(fit) - cutoff
    }
    uniroot(excess, table[k, 1] + side * c(0, 6) * table[k, 2], tol = 1e-11)$root
  }
  limits <- t(outer(c(-1, 1), seq_len(nrow(table)), Vectorize(function(side, k) limit(k, side))))
  with_answers(case, list(
    bse = named(table[, 2]), pvalues = named(table[, 4]), df_resid = fit$df.residual,
    profile = named(asplit(unname(limits), 1)),
    anova = setNames(asplit(unname(as.matrix(tests[c(3, 2, 4)])), 1), unique(problem$term)[-1])
  ))
}

count_cases <- c(
  lapply(paste0("HC", 0:3), function(type) {
    robust_counts(cancers(paste0("counts_", type), "ncases ~ agegp + alcgp", fit = list(cov_type = type)))
  }),
  lapply(FUN = quasi_counts, list(
    cancers("quasi", "ncases ~ agegp + alcgp + tobgp", fit = list(cov_type = "quasi")),
    cancers("quasi_by_default", "ncases ~ alcgp + tobgp")
  ))
)

write_cases(
  "variances", c("ordinal", "car", "sandwich", "clubSandwich", "survey"),
  c(survey_cases, margin_cases, cluster_cases, count_cases)
)
