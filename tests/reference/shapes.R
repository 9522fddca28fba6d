# Random terms of every shape by Laplace's approximation, from glmmTMB and clmm. The data are
# simulated here and stored beside the answers.

options(warn = 2)
suppressPackageStartupMessages({
  library(glmmTMB)
  library(ordinal)
})

set.seed(1)
ratings <- expand.grid(item = 1:30, subject = 1:48)
ratings <- ratings[runif(nrow(ratings)) < 0.9, ]
ratings <- within(ratings, {
  x <- round(rnorm(length(item), 1), 2)
  f <- c("a", "b", "c")[(item + subject) %% 3 + 1]
  school <- (subject - 1) %/% 4
  pupil <- (subject - 1) %% 4
})
latent <- with(ratings, {
  own <- matrix(rnorm(48 * 4), 48)[subject, ]
  own[, 1] + (0.6 + 0.8 * own[, 2]) * (x - 1) + (f == "b") * (0.5 + 2 * own[, 3]) +
    (f == "c") * 2 * own[, 4] + 0.9 * rnorm(30)[item] + 0.6 * rnorm(30)[item] * (x - 1) +
    2 * rnorm(12)[school + 1] + rlogis(length(x))
})
ratings$y <- as.numeric(latent > 0)
ratings$grade <- findInterval(latent, c(-1.5, 0, 1.5))

components <- function(blocks) {
  list(sds = I(unname(unlist(lapply(blocks, attr, "stddev")))))
}

binary <- function(formula, link = "logit") {
  fit <- glmmTMB(as.formula(formula), ratings, binomial(link))
  stopifnot(fit$sdr$pdHess)
  c(list(formula = formula, link = link, params = I(unname(fixef(fit)$cond)),
         bse = I(unname(sqrt(diag(vcov(fit)$cond)))), loglik = c(logLik(fit)),
         fitted = unname(head(fitted(fit), 5))), components(VarCorr(fit)$cond))
}

ordered <- function(formula) {
  data <- transform(ratings, grade = factor(grade), subject = factor(subject), item = factor(item))
  fit <- clmm(as.formula(formula), data = data, control = clmm.control(gradTol = 1e-6))
  order <- c(names(fit$beta), names(fit$alpha))
  c(list(formula = formula, link = "ordinal", params = unname(coef(fit)[order]),
         bse = unname(sqrt(diag(vcov(fit)))[order]), loglik = c(logLik(fit))),
    components(VarCorr(fit)))
}

crossed <- "y ~ x + f + (1 | subject) + (1 | item)"
found <- list(
  one = binary("y ~ x + (1 | subject)"),
  crossed = binary(crossed),
  probit = binary(crossed, "probit"),
  cloglog = binary(crossed, "cloglog"),
  nested = binary("y ~ x + (1 | school/pupil)"),
  three = binary("y ~ x + (1 | school) + (1 | subject) + (1 | item)"),
  slopes = binary("y ~ x + (1 + x | subject) + (1 + x | item)"),
  apart = binary("y ~ x + (1 + x || subject) + (1 | item)"),
  alone = binary("y ~ x + (1 | item) + (0 + x | subject)"),
  unfixed = binary("y ~ 1 + (1 + x | subject)"),
  factor = binary("y ~ x + f + (1 + f | subject) + (1 | item)"),
  cells = binary("y ~ x + (0 + f | subject)"),
  nested_slope = binary("y ~ x + (1 | school) + (1 + x | subject)"),
  ordinal = ordered("grade ~ x + f + (1 | subject) + (1 | item)"),
  ordinal_slope = ordered("grade ~ x + (1 + x | subject) + (1 | item)")
)
versions <- sapply(c("glmmTMB", "ordinal"), function(name) format(packageVersion(name)))
jsonlite::write_json(list(versions = versions, data = as.list(ratings), cases = found),
                     "tests/reference/shapes.json", digits = 10, auto_unbox = TRUE)
