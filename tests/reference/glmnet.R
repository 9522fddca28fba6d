# Ridge, lasso and elastic net by glmnet, converged as tightly as it goes. Run from the root:
#   Rscript tests/reference/glmnet.R

source("tests/reference/common.R")
suppressPackageStartupMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1, pmin = 1e-15, mxitnr = 1000, epsnr = 1e-14)

design <- function(case) {
  frame <- read.csv(file.path("datasets", paste0(case$data, ".csv")))
  formula <- as.formula(gsub("C\\(", "factor(", case$formula))
  x <- model.matrix(formula, frame)[, -1]
  y <- model.response(model.frame(formula, frame))
  if (!is.null(case$options$trials)) y <- cbind(frame[[case$options$trials]] - y, y)
  weights <- c(case$options$freq_weights, case$options$sampling_weights)
  list(x = x, y = y, weights = if (length(weights)) frame[[weights]] else rep(1, nrow(x)),
       offset = if (!is.null(case$options$offset)) frame[[case$options$offset]],
       family = switch(case$model, logit = "binomial", mnlogit = "multinomial",
                       glm = if (case$options$link == "log") "poisson" else
                         quasibinomial(case$options$link)))
}

run <- function(fitter, d, ...) {
  fitter(d$x, d$y, family = d$family, weights = d$weights, offset = d$offset,
         control = list(thresh = 1e-24, maxit = 1e8), ...)
}

penalised <- function(case) {
  d <- design(case)
  factors <- as.numeric(!colnames(d$x) %in% case$fit$unpenalized)
  # glmnet rescales the penalty factors to a mean of 1.
  found <- run(glmnet, d, alpha = case$fit$l1_ratio, penalty.factor = factors,
               lambda = case$fit$alpha * mean(factors) * c(16, 4, 1),
               standardize = !isFALSE(case$fit$standardize))
  stopifnot(length(found$lambda) == 3)
  by_class <- if (is.list(coef(found))) coef(found) else list(coef(found))
  with_answers(case, list(params = unname(unlist(lapply(by_class, function(b) b[, 3])))))
}

birthwt <- "low ~ C(race) + age + lwt + smoke + ht + ui + ftv"
models <- list(
  binary = list("birthwt", "logit", birthwt),
  separated = list("endometrial", "logit", "HG ~ NV + PI + EH"),
  offset = list("birthwt", "logit", "low ~ age + lwt + smoke", offset = "ptl"),
  survey = list("birthwt", "logit", "low ~ lwt + smoke + ht", sampling_weights = "age"),
  trials = list("birthwt", "logit", "ptl ~ lwt + smoke + ui", trials = "age"),
  three_classes = list("birthwt", "mnlogit", "race ~ age + lwt + smoke + ht + ui"),
  four_classes = list("housing", "mnlogit", "Type ~ Sat + Infl + Cont", freq_weights = "Freq")
)
cases <- list()
add <- function(name, model, ...) {
  case <- do.call(new_case, c(name, models[[model]], list(fit = list(...))))
  cases[[length(cases) + 1]] <<- penalised(case)
}
for (model in names(models)) for (share in c(0, 0.5, 1)) {
  add(paste(model, share), model, alpha = if (model == "trials") 0.002 else 0.01, l1_ratio = share)
}
for (model in c("binary", "three_classes")) for (share in c(0, 1)) {
  add(paste(model, share, "raw"), model, alpha = 0.01, l1_ratio = share, standardize = FALSE)
  add(paste(model, share, "exempt"), model, alpha = 0.04, l1_ratio = share, unpenalized = "smoke")
}
for (link in c("probit", "cloglog", "log")) {
  models[[link]] <- list("birthwt", "glm", birthwt, link = link)
  for (share in c(0, 0.5, 1)) add(paste(link, share), link, alpha = 0.03, l1_ratio = share)
  add(paste(link, "exempt"), link, alpha = 0.04, l1_ratio = 1, unpenalized = "smoke")
}

# Leaving out one row at a time, the folds are the same whoever deals them.
case <- new_case("path", "endometrial", "logit", "HG ~ NV + PI + EH")
d <- design(case)
alphas <- run(glmnet, d, nlambda = 8)$lambda
found <- run(cv.glmnet, d, lambda = alphas[1:5], foldid = seq_along(d$y), grouped = FALSE)
cases[[length(cases) + 1]] <- with_answers(case, list(
  alphas = alphas, loss = found$cvm / 2, error = found$cvsd / 2,
  alpha_min = found$lambda.min, alpha_1se = found$lambda.1se
))
write_cases("glmnet", "glmnet", cases)
